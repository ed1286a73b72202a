"""The folder that `label` fills. It holds all that its labels name, and nothing in it that a person wrote is lost."""

import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from disco_core.aspects import MOST_CRITIC_REFERENCES
from disco_core.errors import DiscoError
from disco_core.files import atomic, file_sha256, write_json
from training.common.cache import Cache, Key
from training.common.folders import OutputFolder, Record
from training.common.labels import Label, write_labels
from training.evaluate.records import PROMPTS
from training.prompts import Prompt, read_prompts, write_prompts
from training.prompts.references import checked_contents, resolve_paths

from .answers import JUDGE
from .candidates import digest_of
from .decisions import APPLIED
from .options import LabelOptions

LABELLING = Record("labelling.json", "disco-labelling", 1)
PICTURES, REFERENCES, ANSWERS, SHEET = "pictures", "references", "answers.sqlite", "corrections.csv"
TRAIN, TEST, PAGE = "train.jsonl", "test.jsonl", "review/1.html"
_MARKS = {SHEET: b"corrected", APPLIED: b"decided"}  # noted for a label file that holds what people put in that file


def label_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, LABELLING.read, work=[f"{PICTURES}/*.png", SHEET, PAGE])


def check_settings(options: LabelOptions, settings: dict[str, object]) -> None:
    """Record the settings, unless the folder holds work that was done with others."""
    folder, settings = options.output, settings | {"test share": options.test_share}
    if saved := label_folder(folder).check():
        label_folder(folder).refuse_changes(saved.get("settings", {}), settings)
    write_json(folder / LABELLING.file, LABELLING.header | {"settings": settings})


def copy_prompts(options: LabelOptions, file: Path) -> None:
    """Bring the prompts and references into the folder, unless its images were drawn for others."""
    prompts, copies = name_references(resolve_paths(read_prompts(file), options.references or file.parent))
    digest = digest_of([(each.prompt, each.people, each.references) for each in prompts])[:16]
    check_settings(options, {"prompts and references": digest, "candidates": options.group_size})
    copy_references(copies, options.output)
    write_prompts(options.output / PROMPTS, prompts)


def name_references(asked: Sequence[Prompt]) -> tuple[list[Prompt], dict[str, str]]:
    """Return the prompts with their references named by content, and that name for each reference's path."""
    if any(len(prompt.references) > MOST_CRITIC_REFERENCES for prompt in asked):
        raise DiscoError(f"A critic reads at most {MOST_CRITIC_REFERENCES} references, and a prompt has more.")
    copies = {
        source: f"{REFERENCES}/{content[:16]}{Path(source).suffix.lower()}"
        for source, content in checked_contents(asked).items()
    }
    prompts = [
        Prompt(each.prompt, each.people, references=tuple(map(copies.__getitem__, each.references))) for each in asked
    ]
    return prompts, copies


def copy_references(copies: Mapping[str, str], folder: Path) -> None:
    for source, copy in copies.items():
        if not (folder / copy).exists():
            with atomic(folder / copy) as partial:
                shutil.copyfile(source, partial)


def browser_name(kept: Cache) -> str:
    """The name under which a browser keeps this folder's edits. It lasts from one run to the next."""
    key = Key("", "browser", "")
    name = kept.get(key) or f"disco-{secrets.token_hex(8)}".encode()
    kept.put([(key, name)])
    return name.decode()


def check_judge(folder: Path, kept: Cache, judge: str) -> None:
    """A judge that has given no readable answer, such as a misspelt one, binds nobody."""
    judge = judge or "none"
    label_folder(folder).refuse_changes({"judge": (kept.get(JUDGE) or judge.encode()).decode()}, {"judge": judge})


def check_nothing_is_lost(folder: Path, kept: Cache) -> None:
    """The label files are about to be rewritten from the answers and from people's decisions."""
    for path in filter(Path.exists, (folder / TRAIN, folder / TEST)):
        if (marks := kept.get(_written(path))) is None:
            raise DiscoError(
                f"{path} has been edited, and would be overwritten. Rename it, and make corrections in {folder / PAGE}."
            )
        for name, mark in _MARKS.items():
            if mark in marks and not (folder / name).exists():
                raise DiscoError(
                    f"{path} holds corrections, and {folder / name} is gone. "
                    f"Put it back, or delete {path.name} to give them up."
                )


def save_labels(path: Path, labels: Sequence[Label], kept: Cache, corrected_in: Sequence[str]) -> None:
    """The file is noted as ours before it takes its place, so that no crash makes it look edited."""
    with atomic(path) as partial:
        write_labels(partial, labels)
        kept.put([(_written(partial), b" ".join(_MARKS[name] for name in corrected_in) or b"judged")])


def _written(labels: Path) -> Key:
    return Key(file_sha256(labels), "labels", "")
