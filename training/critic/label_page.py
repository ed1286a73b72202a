"""The page on which people label. It links to the folder's images, and holds none."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from disco_core.files import write_text
from training.common.pages import render
from training.common.paths import printable

from .answers import Answers
from .candidates import Group
from .decisions import DECISIONS
from .label_folder import PAGE
from .label_statistics import Table
from .labelling import Labelling
from .options import LETTERS


def write_page(
    folder: Path,
    name: str,
    labelling: Labelling,
    tables: Sequence[Table],
    notes: Sequence[str],
    left_out: Mapping[str, str],
) -> None:
    """The browser keeps edits under `name` until a later page shows that they were applied."""
    folder, answers = folder.resolve(), labelling.answers
    data = {
        "name": name,
        "header": DECISIONS.header,
        "letters": LETTERS,
        "judge": answers.judge,
        "groups": [_described(group, answers, folder) for group in labelling.groups],
        "applied": list(map(asdict, labelling.decisions.values())),
        "unused": {" ".join(subject): values for subject, values in labelling.unused_cells().items()},
    }
    page = render(
        "labels.html", folder=printable(folder.name), data=data, tables=tables, notes=notes, left_out=left_out
    )
    write_text(folder / PAGE, page)
    for other in (folder / PAGE).parent.glob("*.html"):  # the first release wrote a page for every 25 prompts
        if other.stem.isdecimal() and other != folder / PAGE:
            other.unlink()


def _described(group: Group, answers: Answers, folder: Path) -> dict[str, Any]:
    def link(picture: Path) -> str:
        return quote(f"../{picture.relative_to(folder).as_posix()}")

    places = range(len(group.pictures))
    return {
        "prompt": group.prompt.prompt,
        "references": list(map(link, group.references)),
        "pictures": list(zip(group.keys, map(link, group.pictures), group.files, strict=True)),
        "reviews": {aspect: [answers.review(group, aspect, place) for place in places] for aspect in group.aspects},
        "pairs": [[pair.name, pair.aspect, pair.first, pair.second, *answers.verdict(pair)] for pair in group.pairs()],
    }
