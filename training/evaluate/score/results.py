"""Measurements as the rows of images.jsonl and the metrics of summary.json."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from disco_core.errors import DiscoError
from disco_core.faces.thresholds import Thresholds
from disco_core.metrics import METRIC_TITLES, image_row
from disco_core.similarity import identities, linked, max_similarity, pair_similarities, pooled
from disco_core.verdict import Outcome, Verdict, judge
from training.common.intervals import Estimate

from ..estimates import Row, estimate
from ..options import ScoreOptions
from .measure import Measurement
from .spread import identities_added, match_links, most_repeated

REPEATED_IDENTITIES = 6
REPEATED_EXAMPLES = 12

_FIGURE_FIELDS = ("faces", "count_correct", "max_similarity", "duplicate", "lookalike", "too_small", "damaged")
_DRAWING_FIELDS = ("boxes", "background", "damage", "alike", "same", "small", "closest")


class Results:
    """A scored folder. What is needed only to draw an image is made on demand, so that it is never all in memory."""

    def __init__(self, measurements: Sequence[Measurement], options: ScoreOptions, thresholds: Thresholds) -> None:
        if all(each.error for each in measurements):
            cause = next(each.error for each in measurements if each.entry.path)
            raise DiscoError(f"No picture could be read. {cause}")
        self.measurements, self.options, self.thresholds = measurements, options, thresholds
        self.rows = [_figure_row(each, thresholds) for each in measurements]
        self.counted = [index for index, each in enumerate(measurements) if not (each.error and options.measured_only)]
        scored = {name for row in self.rows for name in row["quality"]}
        self.score_names = [
            name for name in next(each.values for each in measurements if not each.error) if name in scored
        ]
        self._identify(self.counted, [self.rows[index] for index in self.counted])

    def full_row(self, index: int) -> Row:
        verdict, judged = _judged(self.measurements[index], self.thresholds), self.measurements[index].judged
        drawing = _drawing(verdict) if verdict else dict.fromkeys(_DRAWING_FIELDS)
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
        """Each part is scored as a set of its own, as in the paper, so its identities are clustered afresh."""
        parts = defaultdict(list)
        for index in self.counted:
            parts[self.rows[index][field]].append(index)
        if list(parts) == [None]:
            return []
        breakdown = []
        for value in sorted(parts, key=lambda value: value or np.inf) if field == "people" else parts:
            rows = [dict(self.rows[index]) for index in parts[value]]
            self._identify(parts[value], rows)
            breakdown.append({field: value, "pictures": len(rows), "intervals": self._figures(rows)})
        return breakdown

    def _identify(self, indices: Iterable[int], rows: Sequence[Row]) -> None:
        """Write into the rows who is who within this set of images."""
        needs_people = any(row["people"] for row in rows)  # spread must not count people whom nobody asked for
        members = [
            (row, faces)
            for index, row in zip(indices, rows, strict=True)
            if (faces := self.measurements[index].faces) is not None and (row["people"] or not needs_people)
        ]
        embeddings, owners = pooled([faces for _, faces in members])
        labels = identities(embeddings, self.thresholds.duplicate)
        repeats = np.flatnonzero(np.bincount(labels)[labels] > 1).astype(np.int32)  # the others have no link to find
        embeddings = embeddings[repeats]
        links = repeats[match_links(embeddings, self.thresholds.duplicate)]
        del embeddings  # a second copy of them all, and what follows needs as much again
        added = identities_added(links, owners, len(members))
        starts = owners.searchsorted(range(len(members)))
        for (row, faces), start, own in zip(members, starts, added.tolist(), strict=True):
            row.update(identities=labels[start : start + len(faces)].tolist(), identities_added=own)

    def _repeated(self) -> list[dict[str, Any]]:
        measured = [(each.entry.file, each.faces) for each in self.measurements if each.faces is not None]
        embeddings, owners = pooled([faces for _, faces in measured])
        return [
            {
                "faces": len(faces),
                "pictures": len(set(owners[faces])),
                "examples": [
                    {"file": measured[owners[face]][0], "face": int(face - owners.searchsorted(owners[face]))}
                    for face in faces[np.linspace(0, len(faces) - 1, min(len(faces), REPEATED_EXAMPLES), dtype=int)]
                ],
            }
            for faces in most_repeated(embeddings, self.thresholds.duplicate, REPEATED_IDENTITIES)
        ]


def _judged(measurement: Measurement, thresholds: Thresholds) -> Verdict | None:
    faces = measurement.faces
    return None if faces is None else judge(faces, measurement.entry.asked, thresholds.lookalike, thresholds.duplicate)


def _figure_row(measurement: Measurement, thresholds: Thresholds) -> Row:
    entry, verdict = measurement.entry, _judged(measurement, thresholds)
    row: Row = {"file": entry.file, "prompt": entry.prompt, "tag": entry.tag, "people": entry.people}
    row |= {"people_from": entry.asked and entry.people_from, "passed": False}
    row |= {"verdict": Outcome.UNJUDGED.value, "reasons": [measurement.error]}
    row |= dict.fromkeys([*_FIGURE_FIELDS, "identities", "identities_added"])
    if verdict:
        faces = verdict.faces
        outcome = Outcome.UNJUDGED if entry.needs_count and verdict.passed else verdict.outcome
        row |= image_row(faces, entry.people, thresholds.duplicate) | {
            "passed": outcome is Outcome.PASSED,
            "verdict": outcome.value,
            "reasons": verdict.reasons + [str(entry.doubt)] * entry.needs_count,
            "faces": len(faces),
            "max_similarity": max_similarity(faces),
            "lookalike": bool(verdict.alike.any()),
            "too_small": int(faces.too_small.sum()),
            "damaged": np.flatnonzero(faces.damaged).tolist(),
        }
    return row | {
        "quality": measurement.scores,
        "sha256": measurement.sha256,
        "doubt": entry.doubt,
        "error": measurement.error,
    }


def _drawing(verdict: Verdict) -> Row:
    faces, pairs = verdict.faces, np.transpose(np.triu_indices(len(verdict.faces), 1))
    same = verdict.alike & (verdict.similarities >= verdict.thresholds.duplicate)
    return {
        "boxes": faces.boxes.round().astype(int).tolist(),
        "background": faces.background.round().astype(int).tolist(),
        "damage": faces.damage.astype(float).round(3).tolist(),
        "alike": [members.tolist() for members in linked(verdict.alike)],
        "same": [members.tolist() for members in linked(same)],
        "small": np.flatnonzero(faces.too_small).tolist(),
        "closest": pairs[pair_similarities(faces.embeddings).argmax()].tolist() if len(pairs) else [],
    }
