"""Whether an image shows the asked number of different, whole people. Every node and command asks here."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from .faces import Faces
from .faces.thresholds import Thresholds, size_allowance
from .headcount import HeadCount
from .similarity import linked
from .wording import counted, figure, numbered

# Strangers match more often than the thresholds allow for if both faces are covered, or both are narrower than this.
_RELIABLE_WIDTH = 24
_MOST_PAIRS_NAMED = 12


class Outcome(Enum):
    PASSED = "Passed"
    FAILED = "Failed"
    UNJUDGED = "Cannot judge"


@dataclass(frozen=True, eq=False)
class Verdict:
    """Arrays are over the n main faces, or their pairs."""

    faces: Faces
    asked: HeadCount | None
    thresholds: Thresholds
    similarities: np.ndarray  # [n, n], and -1 for a face with itself, or with one that is damaged
    limits: np.ndarray  # [n, n]: from which similarity each pair looks alike
    alike: np.ndarray  # [n, n] bool
    doubtful: np.ndarray  # [n, n] bool: pairs that reach their limit, but may well be strangers

    @property
    def outcome(self) -> Outcome:
        """A plain fault fails an image, whatever else is in doubt."""
        return Outcome.FAILED if self.faults else Outcome.UNJUDGED if self.doubts else Outcome.PASSED

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASSED

    @property
    def reasons(self) -> list[str]:
        """Why the image did not pass, in sentences."""
        return [*self.faults, *self.doubts]

    @property
    def is_readable(self) -> bool:
        """Whether the face models can make anything of the image. If not, they can of no other in its style."""
        return len(self.faces) > 0 and not self.faces.is_drawing

    @property
    def miscount(self) -> int:
        return len(self.faces) - self.asked.people if self.asked else 0

    @cached_property
    def surplus(self) -> np.ndarray:
        """The indices of the faces that must change so that no two look alike. The largest, clearest ones stay."""
        kept = np.zeros(len(self.faces), bool)
        for index in np.argsort(-self.faces.widths * self.faces.confidence, kind="stable"):
            kept[index] = not self.alike[index, kept].any()
        return np.flatnonzero(~kept)

    @cached_property
    def flawed(self) -> np.ndarray:
        """The indices of the faces that are surplus or damaged."""
        return np.union1d(self.surplus, np.flatnonzero(self.faces.damaged))

    @cached_property
    def faults(self) -> list[str]:
        count, damaged = [self.count_line] * bool(self.miscount), np.flatnonzero(self.faces.damaged)
        damage = [f"Damaged: {numbered(damaged)}."] if len(damaged) else []
        return [*count, *self._likenesses(), *damage] if self.is_readable else []

    @cached_property
    def doubts(self) -> list[str]:
        faces = self.faces
        if not faces:
            return ["No face was found. The face models miss most drawn faces, and those that are turned away."]
        if faces.is_drawing:
            return ["The faces seem to be drawn. The face models can neither count drawn faces nor tell them apart."]
        in_doubt = self.doubtful.any(axis=1)
        doubts = {
            "Too small to judge": faces.too_small | (in_doubt & ~faces.covered),
            "Too covered, as by masks or sunglasses, to tell apart": in_doubt & faces.covered,
        }
        return [f"{doubt}: {numbered(np.flatnonzero(which))}." for doubt, which in doubts.items() if which.any()]

    @property
    def count_line(self) -> str:
        found = counted(len(self.faces), "face", "faces")
        found += f", and {len(self.faces.background)} in the background" * bool(len(self.faces.background))
        if not self.asked:
            return f"{found}; the count is not checked."
        difference = f", {abs(self.miscount)} too {'many' if self.miscount > 0 else 'few'}" * bool(self.miscount)
        return f"{found}{difference}; asked for {self.asked.people}, from {self.asked.source}."

    @property
    def details(self) -> str:
        """The count, and then a line for each reason."""
        lines = [self.count_line, *(reason for reason in self.reasons if reason != self.count_line)]
        if len(lines) == 1 and len(self.faces) > 1:
            lines.append(f"All are different people (closest pair {figure(self.similarities.max())}).")
        return "\n".join(lines)

    def of(self, faces: Faces) -> "Verdict":
        """Judge other faces by the same head count and thresholds."""
        return judge(faces, self.asked, self.thresholds.lookalike, self.thresholds.duplicate)

    def __str__(self) -> str:
        return f"{self.outcome.value}. {self.details}"

    def _likenesses(self) -> list[str]:
        """Name each set of duplicates as one person, and then the other pairs. A chain of pairs is no set."""
        if not self.alike.any():
            return []
        lines, unnamed = [], np.triu(self.alike)
        same = self.alike & (self.similarities >= self.thresholds.duplicate)
        for members in linked(same):
            block, others = np.ix_(members, members), ~np.eye(len(members), dtype=bool)
            if len(members) > 2 and same[block][others].all():
                lines.append(self._named(members, "are the same person", self.similarities[block][others].min()))
                unnamed[block] = False
        pairs = np.argwhere(unnamed)[np.argsort(-self.similarities[unnamed], kind="stable")]
        for pair in pairs[:_MOST_PAIRS_NAMED]:
            relation = "are the same person" if same[pair[0], pair[1]] else "look alike"
            lines.append(self._named(pair, relation, self.similarities[pair[0], pair[1]]))
        return lines + [f"{len(pairs) - _MOST_PAIRS_NAMED} more pairs look alike."] * (len(pairs) > _MOST_PAIRS_NAMED)

    @staticmethod
    def _named(members: np.ndarray, relation: str, similarity: float) -> str:
        return f"{numbered(members).capitalize()} {relation} (similarity {figure(similarity)})."


def judge(
    faces: Faces, asked: HeadCount | None = None, lookalike: float | None = None, duplicate: float | None = None
) -> Verdict:
    """Judge an image by its faces. Without `asked`, any number will do. Thresholds are by default the embedder's."""
    thresholds = faces.thresholds.overridden(lookalike, duplicate)
    compared = np.outer(~faces.damaged, ~faces.damaged) & ~np.eye(len(faces), dtype=bool)
    similarities = np.where(compared, faces.embeddings @ faces.embeddings.T, -1)
    wider = np.maximum.outer(faces.widths, faces.widths)
    limits = thresholds.lookalike + size_allowance(wider)
    is_weak = (wider < _RELIABLE_WIDTH) | np.outer(faces.covered, faces.covered)
    is_unsure = (is_weak & (similarities < thresholds.certain)) | faces.too_small | faces.too_small[:, None]
    match = (similarities >= limits) & (not faces.is_drawing)
    doubtful = match & is_weak & is_unsure
    return Verdict(faces, asked, thresholds, similarities, limits, match & ~is_unsure, doubtful)
