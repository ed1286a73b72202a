"""The manual's commands all parse, those that need no GPU run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
import sys
from importlib import import_module

import pytest
import tyro
from PIL import Image
from support.assets import FACE_PACK, ROOT, TAEF2
from support.critic import tiny_vlm
from support.faces import group_picture
from support.photo import needs_taef2
from support.runs import SHORT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = (ROOT / "tests" / "released" / "stored" / "commands.txt").read_text().splitlines()  # from its manual
# Weights that are large or gated, a file that is not ours to ship, or a server.
OUT_OF_REACH = re.compile(
    r"runs?[ /](flux|z-image|krea|qwen)|flux2|Qwen|Qualcomm|--clothing|--judge\.url"
    r"|--testbench|--geneval2|training\.serve|--gpus 4"
)
# Small stand-ins, and options that shorten a command without changing its path.
STAND_INS = {
    "generate flux-dev": "generate",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "vlm",
    "ADAPTER_DIR": "lora.safetensors",
    " --face-pack antelopev2": "",
}
SHORTENED = {
    "narrative --recipe fast": f"{SHORT} --epochs 1",
    "score scenes/": "",
    "run mini-narrative": f"{SHORT} --epochs 1 --optimizer.updates 1 --adpo.prompts 2 "
    "--adpo.no-dominance --adpo.threshold None",
    "run mini-photo": f"{SHORT} --epochs 1 --model.vae {TAEF2} --faces.pack {FACE_PACK}",
    "generate mini-photo": f"--pictures 4 --vae {TAEF2}",
    "training.run": f"{SHORT} --epochs 1",
    "generate mini --": "--pictures 12 --steps 4",
    "evaluate generate": "--pictures 4 --steps 2",
    "score pictures/": "",
    "evaluate score": f"--face-pack {FACE_PACK}",
    "training.curate FOLDER": f"--face-pack {FACE_PACK}",
    "bank match": f"--face-pack {FACE_PACK}",
    "critic label": "--prompts few.jsonl --references portraits --candidates 2 --test-share 0.4",
    "critic test": f"--face-pack {FACE_PACK} --quality none --no-untrained",
    "critic train": "--rank 2 --size 56 --precision float32",
}
SCENE = '{"prompt": "Character %d by the sea.", "people": 1, "references": ["train-00%d.png"]}\n'


def commands(page):
    blocks = "".join(re.findall(r"^ *```\w*\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.S | re.M))
    return re.findall(r"^ *(python -m training\..*?)(?=\s+#|$)", blocks.replace("\\\n", " "), re.M)


def execute(command, monkeypatch):
    _, _, module, *arguments = shlex.split(command)
    monkeypatch.setattr(sys, "argv", [module, *arguments])
    runpy.run_module(module, run_name="__main__")


class Parsed(Exception):
    pass


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("command", sorted({*RELEASED, *(command for page in PAGES for command in commands(page))}))
def test_every_command_parses(command, monkeypatch):
    def then_stop(parse):
        def parse_and_stop(*arguments, **options):
            parse(*arguments, **options)
            raise Parsed

        return parse_and_stop

    monkeypatch.setattr(tyro, "cli", then_stop(tyro.cli))
    monkeypatch.setattr(tyro.extras, "subcommand_cli_from_dict", then_stop(tyro.extras.subcommand_cli_from_dict))
    with pytest.raises(Parsed):
        execute(command, monkeypatch)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """What the manual takes its reader to have."""
    desk = tmp_path_factory.mktemp("desk")
    for folder in ("FOLDER", "pictures", "ComfyUI/output", "cast/man", "cast/woman"):
        (desk / folder).mkdir(parents=True)
        Image.fromarray(group_picture([0, 1], 160, 320, 128).numpy()).save(desk / folder / "0.png")
    (desk / "prompts.csv").write_text("prompt,file\nTwo friends,0.png\n")
    shutil.copy(run(tmp_path_factory.mktemp("run"), "--epochs 1") / "lora.safetensors", desk)
    (desk / "few.jsonl").write_text("".join(SCENE % (number, number) for number in range(5)))
    tiny_vlm(desk / "vlm")
    return desk


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    "page",
    [
        *("../README.md", "first-lora.md", "training.md", "evaluation.md", "datasets.md", "comfyui.md"),
        "known-characters.md",
        pytest.param("getting-started.md", marks=needs_taef2),
    ],
)
def test_the_commands_that_need_no_gpu_run(page, desk, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    ran = []
    # The manual shows `critic test` before the miniature's chain, which trains the critic.
    for command in sorted(dict.fromkeys(commands(ROOT / "docs" / page)), key=lambda each: "critic test" in each):
        for real, stand_in in STAND_INS.items():
            command = command.replace(real, stand_in)
        if not OUT_OF_REACH.search(command):
            ran.append(command)
            execute(
                f"{command} {next((more for words, more in SHORTENED.items() if words in command), '')}", monkeypatch
            )
    assert ran


def test_troubleshooting_quotes_messages_that_users_can_get():
    files = [file for folder in ("disco_core", "nodes", "training") for file in (ROOT / folder).rglob("*.py")]
    source = re.sub(r'"\s*\n\s*f?"', "", "".join(file.read_text(encoding="utf-8") for file in files))
    table = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    quoted = re.findall(r'"([^"]+)"', " ".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    assert len(quoted) > 20
    assert [part for message in quoted for part in message.split("…") if part.strip() not in source] == []


def test_the_manual_is_short():
    assert len(PAGES) - 1 <= 14


def test_what_the_manual_imports_is_there():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    wanted = [(module, names.split(", ")) for module, names in re.findall(r"^from (\S+) import (.*)", text, re.M)]
    assert wanted and all(hasattr(import_module(module), name) for module, names in wanted for name in names)


def test_links_lead_to_a_file_and_a_heading():
    def headings(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in PAGES:
        for path, heading in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (heading and heading not in headings(target)):
                broken.append((page.name, path, heading))
    assert broken == []
