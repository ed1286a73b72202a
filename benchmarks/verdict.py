"""How often the verdict is right on real faces: damage, passers-by and strangers who match, and what it costs.

The harms here are written apart from those that the damage network learned from. It needs the portraits of the Face
Research Lab London Set, the example group images and TAEF2's files, where tests/support/assets.py looks for them.
"""

import csv
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro
from pictures import ASSETS, load_pictures
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter
from report import print_json, print_table
from skimage.transform import swirl

from disco_core.faces import Faces
from disco_core.faces.analyser import Analyser
from disco_core.faces.condition import measure_condition
from disco_core.faces.packs import find_pack
from disco_core.headcount import HeadCount
from disco_core.images import as_pil
from disco_core.picking.repair import NOISE_LEVEL
from disco_core.picking.repair.patch import Patch
from disco_core.verdict import Outcome, Verdict, judge
from training.config.presets import defaults
from training.mini.photo import policy as mini_photo
from training.mini.photo.scenes import CROP_SIDE
from training.policies import taef2
from training.policies.flow import ode_step
from training.policies.rollout import generate_images
from training.prompts import Prompt

Random = np.random.Generator
Edit = Callable[[Image.Image, Random], Image.Image]  # of a face's box

FACE_SHARE = 170 / 512  # of a portrait's width
WIDTHS = (170, 48, 20)
ANALYSER = Analyser(find_pack(str(ASSETS["FACE_PACK"])), device="cpu")


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    """The seed of the harms and of the passers-by."""
    sheet: Path | None = None
    """A file for some of the damaged faces, with a row for each kind."""


def smeared(face: Image.Image, rng: Random) -> Image.Image:
    reach = rng.uniform(0.2, 0.35) * face.width * np.exp(1j * rng.uniform(0, np.pi))
    copies = [
        ImageChops.offset(face, round(step.real), round(step.imag)) for step in np.linspace(-0.5, 0.5, 24) * reach
    ]
    return Image.fromarray(np.mean(np.array(copies), axis=0).astype(np.uint8))


def blotched(face: Image.Image, rng: Random) -> Image.Image:
    layer = Image.new("RGBA", face.size)
    for centre in rng.uniform(0.15, 0.85, (12, 2)) * face.size:
        reach = rng.uniform(0.06, 0.14, 2) * face.width
        ImageDraw.Draw(layer).ellipse([*(centre - reach), *(centre + reach)], (*rng.integers(20, 230, 3).tolist(), 210))
    return Image.alpha_composite(face.convert("RGBA"), layer.filter(ImageFilter.GaussianBlur(face.width / 60)))


def doubled(face: Image.Image, rng: Random) -> Image.Image:
    step = rng.uniform(0.12, 0.25) * face.width * np.exp(1j * rng.uniform(0, 2 * np.pi))
    return Image.blend(face, ImageChops.offset(face, round(step.real), round(step.imag)), 0.5)


def melted(face: Image.Image, rng: Random) -> Image.Image:
    twisted = swirl(np.array(face), strength=rng.uniform(2, 4), radius=1.1 * face.width, preserve_range=True)
    return Image.fromarray(twisted.astype(np.uint8))


def grainy(image: Image.Image, rng: Random) -> Image.Image:
    grain = rng.normal(0, 12, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


HARMS: dict[str, Edit] = {
    "blurred": lambda face, rng: face.filter(ImageFilter.GaussianBlur(rng.uniform(0.04, 0.08) * face.width)),
    "smeared": smeared,
    "blotched": blotched,
    "doubled": doubled,
    "melted": melted,
}
HARMLESS: dict[str, Edit] = {
    "in low light": lambda image, _: ImageEnhance.Brightness(image).enhance(0.25),
    "grainy": grainy,
}


def measured(image: Image.Image, analyser: Analyser = ANALYSER) -> Faces:
    return analyser([torch.from_numpy(np.array(image))])[0]


def judged(image: Image.Image, people: int) -> Verdict:
    return judge(measured(image), HeadCount(people, ""))


def at_width(portrait: Image.Image, width: float) -> Image.Image:
    return portrait.resize((round(width / FACE_SHARE),) * 2, Image.Resampling.LANCZOS)


def on_a_wall(*portraits: Image.Image) -> Image.Image:
    side = portraits[0].width
    wall = Image.new("RGB", (max(side * len(portraits), 512), max(side, 256)), "lightgrey")
    for index, portrait in enumerate(portraits):
        wall.paste(portrait, (index * side, 0))
    return wall


def in_an_oval(image: Image.Image, part: Image.Image, corner: tuple[int, int]) -> Image.Image:
    mask, result = Image.new("L", part.size), image.copy()
    ImageDraw.Draw(mask).ellipse((1, 1, part.width - 2, part.height - 2), 255)
    result.paste(part.convert("RGB"), corner, mask.filter(ImageFilter.GaussianBlur(part.width / 40)))
    return result


def harmed_pairs(
    portraits: list[Image.Image], boxes: np.ndarray, harm: Edit, rng: Random
) -> Iterator[tuple[Image.Image, int, Any]]:
    """Yield images of a harmed face beside a stranger's, each with its head count and that face's box."""
    for index in rng.permutation(len(portraits))[:60]:
        width = rng.uniform(40, 170)
        image = on_a_wall(at_width(portraits[index], width), at_width(portraits[index - 2], width))
        box = tuple((boxes[index] * width / WIDTHS[0]).round().astype(int).tolist())
        yield in_an_oval(image, harm(image.crop(box), rng), box[:2]), 2, box


@torch.no_grad()
def bad_redraws(rng: Random) -> Iterator[tuple[Image.Image, int, Any]]:
    """Yield images of mini-photo in which a whole face was redrawn as a crop, which that model does badly."""
    config, cpu = defaults("mini-photo"), torch.device("cpu")
    policy = mini_photo.load(replace(config.model, vae=ASSETS["TAEF2"]), cpu)
    encoder, one = taef2.read_taef2("encoder", ASSETS["TAEF2"], cpu), policy.encode([Prompt("", 1)])
    sigmas = [sigma for sigma in policy.sigmas(config.sampling.size, 20) if sigma <= NOISE_LEVEL]
    seeds = rng.integers(10**6, 10**9, 80).tolist()
    for image in generate_images(policy, [Prompt("", 2)], seeds, config.sampling.size, 10) / 255:
        if len(faces := ANALYSER([image])[0]) != 2 or faces.damaged.any():
            continue
        patch = Patch.around(faces, 0, image)
        crop, mask = patch.enlarged(image, CROP_SIDE)
        clean, drawable = taef2.encode(encoder, crop.permute(2, 0, 1))[None], mask[8::16, 8::16, None]
        noise = torch.from_numpy(rng.standard_normal(clean.shape, np.float32))
        latents = clean.lerp(noise, sigmas[0])
        for step, sigma in enumerate(sigmas[:-1]):
            latents = clean.lerp(noise, sigma).lerp(latents, drawable)
            latents = ode_step(latents, policy.velocity(latents, sigma, one), sigmas, step)
        redrawn = patch.blended(image, policy.decode(clean.lerp(latents, drawable))[0] / 255)
        yield as_pil(redrawn), 2, tuple(faces.boxes[0].round().tolist())


def damage_rows(
    portraits: list[Image.Image], boxes: np.ndarray, rng: Random, sheet: Path | None
) -> Iterator[dict[str, Any]]:
    kinds = {name: harmed_pairs(portraits, boxes, harm, rng) for name, harm in HARMS.items()}
    page = Image.new("RGB", (16 * 80, (len(kinds) + 1) * 100))
    for row, (name, cases) in enumerate((kinds | {"redrawn as a crop": bad_redraws(rng)}).items()):
        verdicts = []
        for column, (image, people, box) in enumerate(cases):
            verdicts.append(judged(image, people))
            page.paste(image.crop(box).resize((80, 100)), (80 * column, 100 * row))
        named, lost = (
            100 * np.mean(flags)
            for flags in zip(*((each.faces.damaged.any(), each.miscount < 0) for each in verdicts), strict=True)
        )
        failed = 100 * np.mean([each.faces.damaged.any() or each.miscount < 0 for each in verdicts])
        yield {"kind": name, "faces": len(verdicts), "called_damaged": named, "not_found": lost, "either": failed}
    if sheet:
        page.save(sheet)


def passer_by_row(groups: list[Image.Image], portraits: list[Image.Image], rng: Random) -> dict[str, Any]:
    """Up to four heads above each group, each either far smaller, or smaller and out of focus."""
    same = []
    for group in groups:
        plain = judge(measured(group))
        for _ in range(6):
            image = group
            for left in rng.permutation(5)[: rng.integers(1, 5)] * 200:
                share, blur = (
                    (rng.uniform(0.25, 0.4), 0)
                    if rng.random() < 0.4
                    else (rng.uniform(0.25, 0.6), rng.uniform(0.035, 0.07))
                )
                width = share * float(np.median(plain.faces.widths))
                head = at_width(portraits[rng.integers(len(portraits))], width).filter(
                    ImageFilter.GaussianBlur(blur * width)
                )
                head = head.crop((head.width // 4, head.width // 8, head.width * 3 // 4, head.width * 7 // 8))
                image = in_an_oval(image, head, (int(left), 0))
            verdict = judged(image, len(plain.faces))
            same.append(not verdict.miscount and verdict.outcome is plain.outcome is not Outcome.UNJUDGED)
    return {"images": len(same), "same_count_and_verdict": 100 * np.mean(same)}


def group_rows(found: list[Faces], people: list[dict[str, str]], **labels: Any) -> Iterator[dict[str, Any]]:
    """For each self-reported group: its faces that are called damaged, and its strangers who look alike."""
    parts: dict[str, Any] = {
        name: np.concatenate([getattr(faces, name) for faces in found]) for name in ("boxes", "embeddings", "condition")
    }
    together = replace(found[0], **parts)
    alike = (whole := judge(replace(together, condition=0 * together.condition))).similarities >= whole.limits
    who = [person for person, faces in zip(people, found, strict=True) for _ in range(len(faces))]
    ids, sexes, origins = (np.array([person[key] for person in who]) for key in ("face_id", "face_gender", "face_eth"))
    members = {"all": ids != ""} | {name: (sexes == name) | (origins == name) for name in sorted({*sexes, *origins})}
    for name, is_member in members.items():
        if (pairs := np.triu(np.outer(is_member, is_member) & (ids[:, None] != ids))).any():
            counts = {"faces": int(is_member.sum()), "damaged": int(together.damaged[is_member].sum())}
            yield labels | {"group": name, **counts, "pairs": int(pairs.sum()), "alike": int(alike[pairs].sum())}


def added_time(groups: list[Image.Image]) -> float:
    """Return the percent that the damage network and the verdict add to finding and embedding faces."""
    whole = added = 0.0
    for pixels in (torch.from_numpy(np.array(group)) for group in 3 * groups):
        start = time.perf_counter()
        (faces,) = ANALYSER([pixels])
        middle = time.perf_counter()
        measure_condition([pixels], [faces.landmarks])
        measured_again = time.perf_counter()
        str(judge(faces))
        whole, added = whole + 2 * middle - start - measured_again, added + time.perf_counter() - middle
    return 100 * added / whole


def main(settings: Settings) -> None:
    rng, folder = np.random.default_rng(settings.seed), ASSETS["STRANGERS"]
    portraits, groups = load_pictures(folder), load_pictures(ASSETS["GROUP_PICTURES"])
    with next(folder.glob("*.csv")).open(encoding="utf-8") as table:
        people = [person for person in csv.DictReader(table) for _ in range(2)]
    overall = {
        "added_time": added_time(groups),
        "group_faces_damaged": sum(int(measured(each).damaged.sum()) for each in groups),
    }
    large = [measured(portrait) for portrait in portraits]
    opencv = Analyser(find_pack(str(ASSETS["OPENCV_PACK"])), device="cpu")
    clean = list(group_rows(large, people, pack="tests'", images=f"{WIDTHS[0]} px"))
    clean += group_rows([measured(each, opencv) for each in portraits], people, pack="opencv", images=f"{WIDTHS[0]} px")
    variants = {f"{width} px": [at_width(each, width) for each in portraits] for width in WIDTHS[1:]}
    variants |= {name: [edit(at_width(each, 80), rng) for each in portraits] for name, edit in HARMLESS.items()}
    for name, images in variants.items():
        clean += group_rows([measured(on_a_wall(image)) for image in images], people, pack="tests'", images=name)
    damage = list(damage_rows(portraits, np.stack([faces.boxes[0] for faces in large]), rng, settings.sheet))
    overall |= passer_by_row(groups, portraits, rng)
    for rows in (clean, damage, [overall]):
        print_table(rows)
    print_json({"seed": settings.seed, "clean": clean, "damage": damage, **overall})


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
