"""Which face of an image is which known person, and whether they can be told apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .errors import DiscoError
from .faces import Faces
from .similarity import pooled
from .verdict import judge


class Match(NamedTuple):
    face: int | None  # None when the image has too few faces to go round
    similarity: float


def subject(faces: Faces, name: str) -> Faces:
    """The person whom a reference image is of: its largest face."""
    if not len(faces):
        raise DiscoError(f"No face was found in {name}.")
    sides = faces.boxes[:, 2:] - faces.boxes[:, :2]
    return faces[[int(sides.prod(axis=1).argmax())]]


def match_references(references: Sequence[Faces], faces: Faces, threshold: float | None = None) -> list[Match]:
    """Give each reference a face, none twice, so that the sum of the similarities is the highest possible.

    Pairs that reach the threshold are settled first. Else an absent person could take the face of one who is there.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and ComfyUI loads this module at start

    embeddings, owners = pooled([*references, faces])
    similarities = embeddings[owners < len(references)] @ faces.embeddings.T
    matches = [Match(None, 0.0)] * len(similarities)
    weights = np.where(similarities >= (threshold or faces.thresholds.lookalike), 1000, 1) * similarities
    for reference, face in zip(*linear_sum_assignment(weights, maximize=True), strict=True):
        matches[reference] = Match(int(face), float(similarities[reference, face]))
    return matches


def identity_similarity(matches: Sequence[Match]) -> float:
    """The mean over references, so that a person who was left out counts as 0."""
    return sum(match.similarity for match in matches) / len(matches)


@dataclass(frozen=True, eq=False)
class Recognition:
    """How well an image shows its references as themselves, and as different people. Arrays are over references."""

    matches: list[Match]
    whole: np.ndarray  # whether it got a face that is not damaged
    found: np.ndarray  # whether its face reaches the threshold
    distinguishability: np.ndarray  # from 0, for a twin or an even blend, to 1
    mistaken: np.ndarray  # [n, n] bool: the face of the first is at least as near to the second reference
    alike: np.ndarray  # [n, n] bool: their two faces look alike
    twins: np.ndarray  # [n, n] bool: their two faces are the same person

    @property
    def likeness(self) -> float:
        return identity_similarity(self.matches)

    @property
    def score(self) -> float:
        """Likeness times distinguishability, times the share who are there: losing or smearing a twin must not pay."""
        own = np.array([max(match.similarity, 0) for match in self.matches])
        return float((own * self.distinguishability * self.whole).mean() * self.whole.mean())

    @property
    def distinct(self) -> bool:
        """Whether everyone is there, whole, recognisable, and nobody's duplicate. The metrics count this."""
        return bool((self.found & self.whole).all() and not self.mistaken.any() and not self.twins.any())

    @property
    def passed(self) -> bool:
        """Whether, as the verdict asks, there are no look-alikes either."""
        return self.distinct and not self.alike.any()


def recognise(references: Sequence[Faces], faces: Faces, threshold: float | None = None) -> Recognition:
    """Match the references, and apply the ADPO paper's third criterion of identity: that they can be told apart.

    A face's distinguishability falls as it nears another character's reference or face. It is 1 where it differs
    from them as much as its own reference does, since a higher demand would pull it away from that reference.
    """
    thresholds, matches = faces.thresholds, match_references(references, faces, threshold)
    people = pooled(references)[0]
    there = np.array([match.face is not None for match in matches])
    theirs = [match.face for match in matches if match.face is not None]
    shown, whole, alike = np.zeros_like(people), there.copy(), np.zeros((len(people),) * 2, bool)
    shown[there], whole[there] = faces.embeddings[theirs], ~faces.damaged[theirs]
    verdict = judge(faces[theirs])  # where it is in doubt about a pair, the two are not told apart
    alike[np.ix_(there, there)] = verdict.similarities >= verdict.limits

    kinship, own = people @ people.T, (shown * people).sum(axis=1)
    strangers, different = kinship < thresholds.lookalike, kinship < thresholds.duplicate
    rivals = np.where(different, shown @ people.T, 0)
    nearness = np.maximum(rivals / own.clip(1e-6)[:, None], different * (shown @ shown.T))
    distinguishability = ((1 - nearness) / (1 - different * kinship.clip(0))).min(axis=1).clip(0, 1)
    twins = different & (shown @ shown.T >= thresholds.duplicate)
    found = there & (own >= (threshold or thresholds.lookalike))
    mistaken = found[:, None] & (rivals >= own[:, None])
    return Recognition(matches, whole, found, distinguishability, mistaken, alike & strangers, twins)
