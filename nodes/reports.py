"""Results in words. Images and faces are numbered from 1, and faces left to right, as in the preview."""

from collections.abc import Sequence

import numpy as np

from ..disco_core.faces import Faces
from ..disco_core.similarity import clusters, identities, pooled
from ..disco_core.wording import counted

MOST_LISTED = 12


def by_picture(pictures: Sequence[Faces], lines: Sequence[str], *closing: str) -> str:
    """A paragraph per image, then any closing ones, then how the faces were found."""
    numbered = [f"Picture {number}: {line}" for number, line in enumerate(lines, 1)]
    sources = dict.fromkeys(f"Measured with {faces.embedder} in {faces.mode} mode." for faces in pictures)
    return "\n\n".join([*numbered, *closing, *sources])


def across_pictures(pictures: Sequence[Faces], duplicate: float | None = None) -> str:
    """Say who comes back in other images. A damaged face is nobody."""
    embeddings, owners = pooled([faces[~faces.damaged] for faces in pictures])
    numbers = np.concatenate([np.flatnonzero(~faces.damaged) for faces in pictures]) + 1
    duplicate = duplicate or pictures[0].thresholds.duplicate
    people = counted(len(set(identities(embeddings, duplicate))), "person", "different people")
    repeats = [
        "The same person: " + ", ".join(f"picture {owners[at] + 1} face {numbers[at]}" for at in members) + "."
        for members in clusters(embeddings, duplicate)
        if len(set(owners[members])) > 1
    ]
    rest = [f"And {len(repeats) - MOST_LISTED} more."] if len(repeats) > MOST_LISTED else []
    total = f"All {len(pictures)} pictures: {counted(sum(map(len, pictures)), 'face', 'faces')}, {people}."
    return "\n".join([total, *repeats[:MOST_LISTED], *rest])
