"""Results in words. Images and faces are numbered from 1, and faces left to right, as in the preview."""

from collections.abc import Sequence

import numpy as np

from ..disco_core.faces import Faces
from ..disco_core.picking.ranking import passes
from ..disco_core.similarity import clusters, identities, max_similarity, pooled

MOST_LISTED = 12


def counted(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def listed(items: Sequence[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def by_picture(pictures: Sequence[Faces], lines: Sequence[str], *closing: str) -> str:
    """A paragraph per image, then any closing ones, then how the faces were found."""
    numbered = [f"Picture {number}: {line}" for number, line in enumerate(lines, 1)]
    sources = dict.fromkeys(f"Measured with {faces.embedder} in {faces.mode} mode." for faces in pictures)
    return "\n\n".join([*numbered, *closing, *sources])


def count_verdict(faces: Faces, people: int) -> str:
    surplus = len(faces) - people
    verdict = "as asked" if not surplus else f"{abs(surplus)} {'more' if surplus > 0 else 'fewer'} than asked"
    return f"{counted(len(faces), 'face', 'faces')}, {verdict}."


def likeness_verdict(faces: Faces, lookalike: float, duplicate: float | None = None) -> str:
    """Who is the same person as whom, who merely looks alike, and who cannot be judged."""
    lines, duplicate = [], duplicate or faces.thresholds.duplicate
    for members in clusters(faces.embeddings, min(lookalike, duplicate)):
        same = len(set(identities(faces.embeddings[members], duplicate))) == 1
        relation = "are the same person" if same else "look alike"
        lines.append(f"Faces {listed(list(members + 1))} {relation} (similarity {max_similarity(faces[members]):.2f}).")
    if not lines and len(faces) > 1:
        lines.append(f"All are different people (closest pair {max_similarity(faces):.2f}).")
    if faces.too_small.any():
        lines.append(f"Too small to judge: face {listed(list(np.flatnonzero(faces.too_small) + 1))}.")
    return "\n".join(lines) or "There is no pair to compare."


def pass_verdict(faces: Faces, people: int, lookalike: float) -> str:
    outcome = "Passed" if passes(faces, people, lookalike) else "Failed"
    return f"{outcome}. {count_verdict(faces, people)}\n{likeness_verdict(faces, lookalike)}"


def group_verdict(pictures: Sequence[Faces], duplicate: float) -> str:
    """Who comes back in other images."""
    embeddings, owners = pooled(pictures)
    numbers = np.concatenate([np.arange(len(faces)) for faces in pictures]) + 1
    people = counted(len(set(identities(embeddings, duplicate))), "person", "different people")
    repeats = [
        "The same person: " + ", ".join(f"picture {owners[at] + 1} face {numbers[at]}" for at in members) + "."
        for members in clusters(embeddings, duplicate)
        if len(set(owners[members])) > 1
    ]
    rest = [f"And {len(repeats) - MOST_LISTED} more."] if len(repeats) > MOST_LISTED else []
    total = f"All {len(pictures)} pictures: {counted(len(embeddings), 'face', 'faces')}, {people}."
    return "\n".join([total, *repeats[:MOST_LISTED], *rest])
