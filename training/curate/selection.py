"""Which images are kept, and why each of the others is not."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from disco_core.bank.chance import automatic_threshold
from disco_core.bank.holdings import Held
from disco_core.faces import Faces
from disco_core.faces.thresholds import Thresholds
from disco_core.similarity import has_match, matching_pairs, nearest, pooled, tile_count
from training.common.estimates import Row
from training.evaluate.score.gallery import Match, faults_of
from training.evaluate.score.looks import Look
from training.evaluate.score.measure import Measurement

from .independent_set import Conflicts, choose

KEPT, REVIEWED = "Kept", "Reviewed"


@dataclass
class Candidate:
    measurement: Measurement
    row: Row
    kinds: list[str] = field(default_factory=list)  # KEPT, or each kind of reason. None until it is decided
    reason: str = ""
    matched: str = ""  # the image that it repeats
    matches: list[Match] = field(default_factory=list)  # by place among the candidates, and then in the bank

    @property
    def kept(self) -> bool:
        return KEPT in self.kinds

    @property
    def faces(self) -> Faces:
        return self.measurement.values["faces"]

    @property
    def look(self) -> Look:
        return self.measurement.values["look"]

    def reject(self, kind: str, reason: str, matched: str = "") -> None:
        self.kinds, self.reason, self.matched = [kind], reason, matched


class Delivered(NamedTuple):
    """What a bank holds, apart from this delivery and from the images that are being curated."""

    pictures: Sequence[Held]
    embeddings: np.ndarray
    owners: np.ndarray  # each face's place among the images
    own: set[bytes]  # the keys that it holds for this delivery, whose faces were new when they were added


def select(
    candidates: Sequence[Candidate],
    decisions: Mapping[str, bool],
    earlier: Collection[str],
    delivered: Delivered,
    thresholds: Thresholds,
    threshold: float | None,
) -> tuple[float, int]:
    """Decide on every candidate. Those that an `earlier` run kept come first. Return the threshold, and its faces."""
    faces = len(delivered.owners) + sum(each.row["faces"] for each in candidates if each.row["passed"])
    threshold = threshold or automatic_threshold(faces, thresholds)
    for each in candidates:
        decision = None if each.row["error"] else decisions.get(each.row["file"])
        if decision is not None:
            each.kinds = [KEPT, REVIEWED] if decision else [REVIEWED]
            each.reason = "Kept in review." if decision else "Rejected in review."
        elif not each.row["passed"]:
            each.kinds, each.reason = faults_of(each.row), " ".join(each.row["reasons"])
        elif has_match(each.faces, threshold):
            each.reject("Look-alikes", f"Two of its faces match, at {each.row['max_similarity']:.2f}.")
    _reject_copies_of_rejects(candidates, thresholds)
    _reject_delivered(candidates, delivered, threshold)
    _keep_most(candidates, earlier, threshold, thresholds)
    _explain_repeats(candidates, threshold)
    return threshold, faces


def _reject_copies_of_rejects(candidates: Sequence[Candidate], thresholds: Thresholds) -> None:
    rejects = [each for each in candidates if each.kinds == [REVIEWED]]
    for each, matches in _closest(_undecided(candidates), *pooled([each.faces for each in rejects])):
        other = rejects[(best := max(matches, key=lambda match: match.similarity)).other_picture]
        if best.similarity >= thresholds.duplicate and each.look.is_copy_of(other.look):
            each.reject("Copy", f"It is a copy of {other.row['file']}, which review rejected.", other.row["file"])


def _reject_delivered(candidates: Sequence[Candidate], delivered: Delivered, threshold: float) -> None:
    """The manifest is handed over, so it does not name another delivery."""
    asking = [each for each in _undecided(candidates) if each.look.key not in delivered.own]
    for each, matches in _closest(asking, delivered.embeddings, delivered.owners):
        if (best := max(matches, key=lambda match: match.similarity)).similarity >= threshold:
            held = delivered.pictures[best.other_picture]
            reason = f"Face {best.face + 1} matches the bank's picture {held.id}, at {best.similarity:.2f}."
            each.reject("In the bank", reason, held.file or held.id)
            each.matches = [best._replace(other_picture=len(candidates) + best.other_picture, other_face=-1)]


def _keep_most(
    candidates: Sequence[Candidate], earlier: Collection[str], threshold: float, thresholds: Thresholds
) -> None:
    """Of several copies, the largest is kept."""
    rivals = [each for each in candidates if each.kept or not each.kinds]
    rivals.sort(key=lambda each: -each.look.width * each.look.height)
    (embeddings, owners), conflicts = pooled([each.faces for each in rivals]), Conflicts(len(rivals))
    pairs = matching_pairs(embeddings, min(threshold, thresholds.duplicate))
    for first, second, similarities in tqdm(pairs, "Comparing", tile_count(len(owners)), delay=2):
        conflicting = similarities >= threshold
        for at in np.flatnonzero(~conflicting):  # a high threshold must not let copies through
            conflicting[at] = rivals[owners[first[at]]].look.is_copy_of(rivals[owners[second[at]]].look)
        conflicts.add(owners[first[conflicting]], owners[second[conflicting]])
    forced = [at for at, each in enumerate(rivals) if each.kept]
    again = [at for at, each in enumerate(rivals) if each.row["file"] in earlier]
    for at in np.flatnonzero(kept := choose(conflicts, forced, again)):
        rivals[at].kinds = rivals[at].kinds or [KEPT]
    for index in forced:
        if len(others := np.flatnonzero(conflicts[index] & kept)):
            rivals[index].matched = rivals[others[0]].row["file"]
            rivals[index].reason = f"Kept in review, though it repeats a face of {rivals[index].matched}."


def _explain_repeats(candidates: Sequence[Candidate], threshold: float) -> None:
    kept = np.flatnonzero([each.kept for each in candidates])
    embeddings, owners = pooled([candidates[at].faces for at in kept.tolist()])
    for each, matches in _closest(_undecided(candidates), embeddings, kept[owners]):
        best = max(matches, key=lambda match: match.similarity)
        each.matches = [match for match in matches if match.similarity >= min(threshold, best.similarity)]
        other = candidates[best.other_picture]
        if each.look.is_copy_of(other.look):
            each.reject("Copy", f"It is a copy of {other.row['file']}.", other.row["file"])
        else:
            reason = f"Face {best.face + 1} matches face {best.other_face + 1} of {other.row['file']}"
            each.reject("Repeat", f"{reason}, at {best.similarity:.2f}.", other.row["file"])


def _undecided(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [each for each in candidates if not each.kinds]


def _closest(
    asking: Sequence[Candidate], embeddings: np.ndarray, owners: np.ndarray
) -> list[tuple[Candidate, list[Match]]]:
    """Return each candidate with its faces' closest among these. `owners` is in order."""
    if not len(embeddings) or not asking:
        return []
    others, similarities = nearest(pooled([each.faces for each in asking])[0], embeddings)
    numbers = others - owners.searchsorted(owners[others])
    found = zip(owners[others].tolist(), numbers.tolist(), similarities.tolist(), strict=True)
    return [(each, [Match(face, *next(found)) for face in range(len(each.faces))]) for each in asking]
