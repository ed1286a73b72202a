"""The folder that `label` fills. It holds all that its labels name, and nothing in it that a person wrote is lost."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from disco_core.aspects import MOST_CRITIC_REFERENCES
from disco_core.errors import DiscoError
from disco_core.files import atomic, file_sha256, write_json
from training.common.cache import Cache, Key
from training.common.folders import OutputFolder, Record
from training.evaluate.records import PROMPTS
from training.prompts import Prompt, read_prompts, write_prompts
from training.prompts.references import checked_contents, resolve_paths

from .answers import JUDGE
from .candidates import digest_of
from .labels import Label, write_labels
from .options import LabelOptions

LABELLING = Record("labelling.json", "disco-labelling", 1)
PICTURES, REFERENCES, ANSWERS, SHEET = "pictures", "references", "answers.sqlite", "corrections.csv"
TRAIN, TEST = "train.jsonl", "test.jsonl"


def label_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, LABELLING.read, work=[f"{PICTURES}/*.png", SHEET])


def copy_inputs(options: LabelOptions) -> None:
    """Bring the prompts and references into the folder, unless its images were drawn for others."""
    folder = options.output
    asked = resolve_paths(read_prompts(options.prompts), options.references or options.prompts.parent)
    if any(len(prompt.references) > MOST_CRITIC_REFERENCES for prompt in asked):
        raise DiscoError(f"A critic reads at most {MOST_CRITIC_REFERENCES} references, and a prompt has more.")
    copies = {
        source: f"{REFERENCES}/{content[:16]}{Path(source).suffix.lower()}"
        for source, content in checked_contents(asked).items()
    }
    prompts = [
        Prompt(each.prompt, each.people, references=tuple(map(copies.__getitem__, each.references))) for each in asked
    ]
    settings = {
        "prompts and references": digest_of([(each.prompt, each.people, each.references) for each in prompts])[:16],
        "candidates": options.candidates,
        "test share": options.test_share,
    }
    if saved := label_folder(folder).check():
        label_folder(folder).refuse_changes(saved.get("settings", {}), settings)
    write_json(folder / LABELLING.file, LABELLING.header | {"settings": settings})
    for source, copy in copies.items():
        if not (folder / copy).exists():
            with atomic(folder / copy) as partial:
                shutil.copyfile(source, partial)
    write_prompts(folder / PROMPTS, prompts)


def check_judge(folder: Path, kept: Cache, judge: str) -> None:
    """A judge that has given no readable answer, such as a misspelt one, binds nobody."""
    label_folder(folder).refuse_changes({"judge": (kept.get(JUDGE) or judge.encode()).decode()}, {"judge": judge})


def check_nothing_is_lost(folder: Path, kept: Cache) -> None:
    """The label files are about to be rewritten from the answers and the sheet."""
    for path in filter(Path.exists, (folder / TRAIN, folder / TEST)):
        if kept.get(_written(path)) is None:
            raise DiscoError(
                f"{path} has been edited, and would be overwritten. Rename it, and put corrections in {SHEET}."
            )
        if not (folder / SHEET).exists() and kept.get(_written(path)) == b"corrected":
            raise DiscoError(
                f"{path} holds corrections, and {folder / SHEET} is gone. "
                f"Put it back, or delete {path.name} to give them up."
            )


def save_labels(path: Path, labels: Sequence[Label], kept: Cache, corrected: bool) -> None:
    """The file is noted as ours before it takes its place, so that no crash makes it look edited."""
    with atomic(path) as partial:
        write_labels(partial, labels)
        kept.put([(_written(partial), b"corrected" if corrected else b"judged")])


def _written(labels: Path) -> Key:
    return Key(file_sha256(labels), "labels", "")
