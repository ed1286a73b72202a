"""Measurements as the rows of images.jsonl and the metrics of summary.json."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from disco_core.faces.thresholds import Thresholds
from disco_core.metrics import METRIC_TITLES
from disco_core.similarity import merge_labels, pooled
from disco_core.verdict import Outcome
from training.common.estimates import Row, estimate
from training.common.intervals import Estimate
from training.common.spread import Linkage, Scan, identities_added

from ..options import ScoreOptions
from .gallery import Match
from .measure import Measurement
from .rows import drawing_row, figure_row

REPEATED_IDENTITIES = 6
REPEATED_EXAMPLES = 12


class Results:
    """A scored folder."""

    def __init__(self, measurements: Sequence[Measurement], options: ScoreOptions, thresholds: Thresholds) -> None:
        self.measurements, self.options, self.thresholds = measurements, options, thresholds
        self.rows = [figure_row(each, thresholds) for each in measurements]
        self.counted = [index for index, each in enumerate(measurements) if not (each.error and options.measured_only)]
        scored = {name for row in self.rows for name in row["quality"]}
        self.score_names = [
            name for name in next(each.values for each in measurements if not each.error) if name in scored
        ]
        self._compare_faces()

    def full_row(self, index: int) -> Row:
        drawing, judged = drawing_row(self.measurements[index], self.thresholds), self.measurements[index].judged
        return self.rows[index] | drawing | {"unreadable_answers": sum(each.unreadable for each in judged.values())}

    def summary(self) -> dict[str, Any]:
        figures = self._figures([self.rows[index] for index in self.counted])
        values = {name: figure and figure.value for name, figure in figures.items()}
        measured = [row for row in self.rows if not row["error"]]
        entries = [(each.entry, each.error) for each in self.measurements]
        some_have_people = any(row["people"] for row in self.rows)
        return {name: values[name] for name in METRIC_TITLES} | {
            "quality": {name: values[name] for name in self.score_names},
            "intervals": figures,
            "pictures": len(self.counted),
            "measured": len(measured),
            "verdicts": {each.value: sum(row["verdict"] == each.value for row in self.rows) for each in Outcome},
            "copies": sum(bool(row["copy_of"]) for row in self.rows),
            "with_damage": sum(bool(row["damaged"]) for row in measured),
            "faces": sum(row["faces"] for row in measured),
            "with_duplicates": sum(row["duplicate"] for row in measured),
            "with_lookalikes": sum(row["lookalike"] for row in measured),
            "with_small_faces": sum(row["too_small"] > 0 for row in measured),
            "without_faces": sum(row["faces"] == 0 for row in measured),
            "answers": self._answers(),
            "scored": {name: sum(name in row["quality"] for row in measured) for name in self.score_names},
            "thresholds": {"duplicate": self.thresholds.duplicate, "lookalike": self.thresholds.lookalike},
            "measured_only": self.options.measured_only,
            "by_people": self._breakdown("people"),
            "by_tag": self._breakdown("tag"),
            "repeated": self._repeated(),
            "missing": [entry.file for entry, _ in entries if entry.path is None],
            "unreadable": [entry.file for entry, error in entries if entry.path and error],
            "without_head_count": [
                entry.file for entry, _ in entries if not entry.people and (entry.doubt or some_have_people)
            ],
        }

    def _answers(self) -> dict[str, dict[str, int]]:
        """For each judged score, how many answers were asked for, and how many of them could not be read."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for each in self.measurements:
            for name, judged in each.judged.items():
                totals[name].update(asked=judged.answers, unreadable=judged.unreadable)
        return {name: dict(total) for name, total in totals.items()}

    def _figures(self, rows: Sequence[Row]) -> dict[str, Estimate | None]:
        return {name: estimate(name, rows) for name in [*METRIC_TITLES, *self.score_names]}

    def _breakdown(self, field: str) -> list[dict[str, Any]]:
        """Each part is scored as a set of its own, as in the paper, so its identities are its own too."""
        parts = defaultdict(list)
        for index in self.counted:
            parts[self.rows[index][field]].append(index)
        if list(parts) == [None]:
            return []
        identities, breakdown = self._identities(self._linkages[field]), []
        for value in sorted(parts, key=lambda value: value or np.inf) if field == "people" else parts:
            rows = [self.rows[index] | identities.get(index, {}) for index in parts[value]]
            breakdown.append({field: value, "pictures": len(rows), "intervals": self._figures(rows)})
        return breakdown

    def _compare_faces(self) -> None:
        """Write into the rows who is who, and which images are copies."""
        measured = {index: each.faces for index, each in enumerate(self.measurements) if each.faces is not None}
        embeddings, owners = pooled(list(measured.values()))
        self._owners = np.array(list(measured))[owners]
        self._starts = self._owners.searchsorted(range(len(self.rows) + 1))
        self._linkages: dict[str, Linkage] = {}
        alike: dict[bytes, Linkage] = {}
        for field in ("everyone", "asked", "people", "tag"):
            parts = self._parts(field)[self._owners]
            self._linkages[field] = alike.setdefault(parts.tobytes(), Linkage(parts))
        self._scan = Scan(embeddings, self._owners, self.thresholds.duplicate, list(alike.values()))
        for index, found in self._identities(self._linkages["asked"]).items():
            self.rows[index] |= found
        self._name_copies()

    def _parts(self, field: str) -> np.ndarray:
        """Number the images by a field's value. Spread must not count people whom nobody asked for, so they get -1."""
        needs_people = field != "everyone" and any(row["people"] for row in self.rows)
        numbers: dict[Any, int] = {}
        return np.array([
            -1 if needs_people and not row["people"] else numbers.setdefault(row.get(field), len(numbers))
            for row in self.rows
        ])  # fmt: skip

    def _identities(self, linkage: Linkage) -> dict[int, Row]:
        """A face that is in no part takes the identity of one that it is linked to, or else a new one."""
        inside, everyone = linkage.parts >= 0, self._linkages["everyone"].labels()
        lent = len(inside) + np.arange(len(inside))
        lent[everyone[inside]] = linkage.labels()[inside]
        labels = np.unique(np.where(inside, linkage.labels(), lent[everyone]), return_inverse=True)[1].tolist()
        added = identities_added(linkage.links(), self._owners, len(self.rows)).tolist()
        return {
            index: {"identities": labels[start:end], "identities_added": added[index] * inside[start:end].all().item()}
            for index, (start, end) in enumerate(pairwise(self._starts))
            if not self.rows[index]["error"]
        }

    def _name_copies(self) -> None:
        looks = {index: each.values["look"] for index, each in enumerate(self.measurements) if "look" in each.values}
        firsts: dict[bytes, int] = {}
        links = [(index, firsts.setdefault(look.key, index)) for index, look in looks.items()]
        near = {(index, match.other_picture) for index in looks for match in self.matches(index)}
        links += [(index, other) for index, other in near if looks[index].is_copy_of(looks[other])]
        labels = merge_labels(np.arange(len(self.rows)), [np.array(links, int).reshape(-1, 2).T])
        for index, first in enumerate(np.unique(labels, return_index=True)[1][labels]):
            self.rows[index]["copy_of"] = self.rows[first]["file"] if first != index else None

    def matches(self, index: int) -> list[Match]:
        """Return each face's closest duplicate in another image."""
        own = slice(*self._starts[index : index + 2])
        return [
            Match(face, *self._place(other), float(similarity))
            for face, (other, similarity) in enumerate(
                zip(self._scan.nearest[own], self._scan.similarity[own], strict=True)
            )
            if other >= 0
        ]

    def _place(self, face: int) -> tuple[int, int]:
        """Return the face's image, and its number there."""
        return int(self._owners[face]), int(face - self._starts[self._owners[face]])

    def _repeated(self) -> list[dict[str, Any]]:
        def examples(faces: np.ndarray) -> list[dict[str, Any]]:
            shown = faces[np.linspace(0, len(faces) - 1, min(len(faces), REPEATED_EXAMPLES), dtype=int)]
            return [{"file": self.rows[index]["file"], "face": face} for index, face in map(self._place, shown)]

        return [
            {"faces": len(faces), "pictures": len(set(self._owners[faces])), "examples": examples(faces)}
            for faces in self._scan.most_repeated(REPEATED_IDENTITIES)
        ]
