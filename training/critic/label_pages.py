"""The pages on which people look at the pairs. They link to the folder's images, and hold none."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from disco_core.aspects import ASPECTS
from disco_core.files import write_text
from training.common import batched
from training.common.pages import render

from .answers import Answers, Outcome, Verdict
from .candidates import Group, Pair
from .corrections import Correction
from .label_folder import SHEET
from .options import LETTERS

PROMPTS_PER_PAGE = 25
FIRST_PAGE = "review/1.html"

OUTCOMES: dict[Outcome, str] = {
    "agreed": "kept: both orders agree",
    "disagreed": "dropped: the two orders disagree",
    "undecided": "dropped: a tie or an unreadable choice",
    "unreviewed": "dropped: an unreadable critique",
    "identical": "dropped: the same picture twice",
}


def write_pages(
    folder: Path,
    groups: Sequence[Group],
    answers: Answers,
    verdicts: Mapping[Pair, Verdict],
    corrections: Mapping[Pair, Correction],
) -> None:
    first, pages = (folder / FIRST_PAGE).resolve(), batched(groups, PROMPTS_PER_PAGE)
    counts = Counter((pair.aspect, verdict.outcome) for pair, verdict in verdicts.items())
    for number, shown in enumerate(pages, 1):
        page = render(
            "labels.html",
            number=number,
            pages=pages,
            groups=shown,
            answers=answers,
            verdicts=verdicts,
            corrections=corrections,
            counts=counts,
            aspects=ASPECTS,
            outcomes=OUTCOMES,
            letters=LETTERS,
            sheet=SHEET,
            link=lambda picture: quote(Path(os.path.relpath(picture, first.parent)).as_posix()),
        )
        write_text(first.with_stem(str(number)), page)
