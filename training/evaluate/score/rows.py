"""One image's measurement and verdict, as its row of images.jsonl."""

import numpy as np

from disco_core.faces.thresholds import Thresholds
from disco_core.metrics import image_row
from disco_core.similarity import linked, max_similarity, pair_similarities
from disco_core.verdict import Outcome, Verdict, judge
from training.common.estimates import Row

from .measure import Measurement

_FIGURE_FIELDS = ("faces", "count_correct", "max_similarity", "duplicate", "lookalike", "too_small", "damaged")
_DRAWING_FIELDS = ("boxes", "background", "damage", "alike", "same", "small", "closest")


def _judged(measurement: Measurement, thresholds: Thresholds) -> Verdict | None:
    faces = measurement.faces
    return None if faces is None else judge(faces, measurement.entry.asked, thresholds.lookalike, thresholds.duplicate)


def figure_row(measurement: Measurement, thresholds: Thresholds) -> Row:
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


def drawing_row(measurement: Measurement, thresholds: Thresholds) -> Row:
    """Return what only a drawing of the image needs. It is made on demand, so that it is never all in memory."""
    if not (verdict := _judged(measurement, thresholds)):
        return dict.fromkeys(_DRAWING_FIELDS)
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
