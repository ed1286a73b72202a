"""Remakes the templates' thumbnails and docs/images/before-after.jpg, by running the templates in a real ComfyUI.

The photoreal miniature stands in for every model. It needs the files that `make test` fetches, and TAEF2's.
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.assets import ROOT
from support.comfy import Graph, shared_host
from support.comfy_picking import pages_in
from support.comfy_workflows import api_graph, on_the_miniature, panels, read_workflow

# Chosen by eye from seeds 0 to 31, for faults that are plain to see.
SEEDS = {"Z-Image Turbo": 23, "Krea 2": 3, "FLUX.2 klein": 10, "FLUX.1": 13}
README_SEEDS = (23, 3, 13)
REPAIR_SEEDS = (21, 0, 17, 5, 14, 26)  # the first whose repair passes is shown
PROMPT = "3 people"

STRIP, LABEL, MARGIN, FOOTER = (576, 240), 38, 12, 32
GROUND, INK, FAINT = "#16161a", "#f2f2f4", "#a0a0a8"
COLOURS = {"passed": "#42d6a4", "failed": "#ff6b5e", "plain": INK, "mark": "#ffb000"}
MINIATURE, SAMPLE = "Drawn by our tiny test model, 192 x 80 px", "Synthetic faces from MobileStyleGAN"

Page = dict[str, Any]


class Strip(NamedTuple):
    image: Image.Image
    label: str
    colour: str = "plain"
    marks: Sequence[tuple[Sequence[float], str]] = ()  # a face's box, and the words under it


Pair = tuple[Strip, Strip]


def main() -> None:
    results = {seed: without_and_with(seed) for seed in {*SEEDS.values(), *README_SEEDS}}
    for model, seed in SEEDS.items():
        before, after = results[seed]
        save_thumbnail(f"Distinct people ({model})", (before._replace(label="Without: Failed"), after), MINIATURE)
    footer = f'{MINIATURE}, and enlarged. Each column is one seed, with the prompt "{PROMPT}".'
    sheet([results[seed] for seed in README_SEEDS], footer).save(ROOT / "docs/images/before-after.jpg", quality=85)
    for name, (strips_of, source) in {
        "Find repeated faces": (found, SAMPLE),
        "Never reuse a face (Z-Image Turbo)": (held_back, SAMPLE),
        "Retry and repair (Z-Image Turbo)": (repaired, MINIATURE),
        "Score a LoRA (FLUX.1)": (worst_and_best, MINIATURE),
        "Who is who": (matched, SAMPLE),
    }.items():
        save_thumbnail(name, strips_of(name), source)


def without_and_with(seed: int) -> Pair:
    def strip(title: str, effort: float) -> Strip:
        graph = graph_of("Distinct people (FLUX.2 klein)", seed, DisCoDistinctPeople={"max_effort": effort})
        outputs, events = shared_host().watch(lambda: shared_host().run(graph))
        (page,), (file,) = pages_in(events), outputs[graph.of_type("SaveImage")[0].id]["images"]
        why = f", {reason(page).lower()}" * (page["outcome"] == "failed")
        saved = Image.open(shared_host().base / "output" / file["subfolder"] / file["filename"])
        return from_page(page, f"{title}: {page['badge']}{why}")._replace(image=saved)

    return strip("Without", 0), strip("With Distinct People", 8)


def found(name: str) -> Pair:
    (page,) = pages(graph_of(name), "DisCoDiversityScore")
    strip = from_page(page, reason(page))
    return Strip(strip.image, "Your image"), strip


def held_back(name: str) -> Pair:
    for sample in ("group", "man"):
        graph = graph_of(name, DisCoPickBest={"people": -1, "prompt": ""})
        image = graph.add("LoadImage", image=f"disco/{sample}.jpg [temp]").out()
        graph[graph.of_type("DisCoPickBest")[0].id]["inputs"]["image"] = image
        (page,) = pages(graph, "DisCoIdentityBank")
    return from_page(page["before"], "In the bank", "plain"), from_page(page, page["badge"])


def repaired(name: str) -> Pair:
    graphs = (graph_of(name, seed, DisCoSampleUntilDistinct={"max_tries": 1}) for seed in REPAIR_SEEDS)
    shown = (page for graph in graphs for page in pages(graph, "DisCoRepairDuplicates"))
    page = next(page for page in shown if page["before"] and page["outcome"] == "passed")
    return from_page(page["before"], "Before", "failed"), from_page(page, f"Repaired: {page['badge']}")


def worst_and_best(name: str) -> Pair:
    batch = [from_page(page, reward(page)) for page in pages(graph_of(name), "DisCoReward")]
    worst, *_, best = sorted(batch, key=lambda strip: strip.label)
    return worst, best


def matched(name: str) -> Pair:
    host, samples, graph = shared_host(), ROOT / "workflows" / "samples", graph_of(name)
    (match,) = graph.of_type("DisCoIdentityMatch")
    values = host.values(graph, report=match.out("report"), boxes=[graph[match.id]["inputs"]["faces"][0], "bboxes"])
    boxes = [(box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]) for box in values["boxes"][0][0]]
    pairs = re.findall(r"Reference (\d) is face (\d)", values["report"][0])
    group = Image.open(samples / "group.jpg")
    references = Image.new("RGB", group.size, GROUND)
    for place, person in enumerate(("woman", "man"), 1):
        portrait = Image.open(samples / f"{person}.jpg")
        references.paste(portrait, (place * portrait.width, 0))
    marks = [(boxes[int(face) - 1], f"reference {number}") for number, face in pairs]
    return Strip(references, "References 1 and 2"), Strip(group, f"Found {len(pairs)} of 2", "passed", marks)


def graph_of(name: str, seed: int = 0, **changes: dict[str, Any]) -> Graph:
    """A template on the miniature, without HPS, whose weights the tests lack."""
    host, settings = shared_host(), {"value": PROMPT, "seed": seed, "noise_seed": seed}
    graph = api_graph(host, read_workflow(name))
    for node in graph.values():
        node["inputs"] = {key: settings.get(key, given) for key, given in node["inputs"].items() if key != "quality"}
        node["inputs"] |= changes.get(node["class_type"], {})
    return on_the_miniature(host, {id: node for id, node in graph.items() if node["class_type"] != "DisCoHPSScore"})


def pages(graph: Graph, class_type: str) -> list[Page]:
    return panels(shared_host().run(graph))[graph.of_type(class_type)[0].id]["pages"]


def reward(page: Page) -> str:
    return page["verdict"].partition(" (")[0].capitalize()


def reason(page: Page) -> str:
    """The verdict's words on the head count if that is wrong, and otherwise its last sentence."""
    miscount = re.search(r"\d+ faces?, \d+ too \w+", page["verdict"])
    return miscount[0] if miscount else page["verdict"].splitlines()[-1].partition(" (")[0].rstrip(".")


def from_page(page: Page, label: str, colour: str = "") -> Strip:
    marks = [(box, remark) for box, remark in zip(page["boxes"], page["remarks"], strict=True) if remark]
    return Strip(Image.open(shared_host().base / "temp" / page["file"]), label, colour or page["outcome"], marks)


def save_thumbnail(name: str, strips: Pair, source: str) -> None:
    sheet([strips], source).save(ROOT / "workflows" / f"{name}.jpg", quality=82)


def sheet(columns: Sequence[Pair], footer: str) -> Image.Image:
    """Columns of two labelled strips, over a line that says where the faces came from. One column is a square."""
    width, height = STRIP[0] + MARGIN, STRIP[1] + LABEL
    canvas = Image.new("RGB", (len(columns) * width + MARGIN, 2 * height + FOOTER + MARGIN), GROUND)
    draw = ImageDraw.Draw(canvas)
    for column, strips in enumerate(columns):
        for row, strip in enumerate(strips):
            left, top = MARGIN + column * width, LABEL + row * height
            canvas.paste(marked(strip), (left, top))
            font = ImageFont.load_default(28 if len(columns) == 1 else 24)
            draw.text((left, top - 9), strip.label, COLOURS[strip.colour], font, anchor="ls")
    draw.text((MARGIN, canvas.height - MARGIN), footer, FAINT, ImageFont.load_default(24), anchor="ls")
    return canvas


def marked(strip: Strip) -> Image.Image:
    image = ImageOps.pad(strip.image.convert("RGB"), STRIP, Image.Resampling.LANCZOS, GROUND)
    scale, draw, font = STRIP[0] / strip.image.width, ImageDraw.Draw(image), ImageFont.load_default(22)
    down = (STRIP[1] - scale * strip.image.height) / 2
    for box, words in strip.marks:
        left, top, right, bottom = (scale * value + down * (axis % 2) for axis, value in enumerate(box))
        draw.rounded_rectangle((left, top, right, bottom), 8, outline=COLOURS["mark"], width=3)
        x, y, half = (left + right) / 2, min(bottom + 10, STRIP[1] - 14), draw.textlength(words, font) / 2 + 7
        draw.rounded_rectangle((x - half, y - 13, x + half, y + 13), 6, COLOURS["mark"])
        draw.text((x, y), words, GROUND, font, anchor="mm")
    return image


if __name__ == "__main__":
    main()
