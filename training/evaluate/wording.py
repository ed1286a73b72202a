"""Metrics and warnings in words, the same on the terminal, in Markdown and on the pages."""

from collections.abc import Iterable, Sequence
from typing import Any

from disco_core.aspects import ASPECTS, DISTINCT, DISTINCT_TITLE
from disco_core.metrics import METRIC_TITLES
from training.common.paths import public_name

MOST_LISTED = 50  # files, in a list of those with some trouble

_TITLES = METRIC_TITLES | {
    "hpsv3": "HPSv3",
    "hpsv2.1": "HPSv2.1",
    "mini": "Miniature's quality",
    "identity_similarity": "Identity similarity",
    "identity_consistency": "Identity consistency",
    DISTINCT: DISTINCT_TITLE,
    "prompt_following": "Prompt following",
    **{f"critic/{aspect}": f"{aspect.replace('_', ' ').capitalize()}, by the critic" for aspect in ASPECTS},
    "action_simple": "Simple actions",
    "action_complex": "Complex actions",
    "clothing_similarity": "Clothing similarity",
    "body_type_similarity": "Body-type similarity",
}
PERCENTS = (*METRIC_TITLES, DISTINCT)
_DIGITS = dict.fromkeys(PERCENTS, 1) | {
    "prompt_following": 2,
    "hpsv3": 2,
    "mini": 2,
    "action_simple": 2,
    "action_complex": 2,
}
LOWER_IS_BETTER = ("clothing_similarity", "body_type_similarity")


def title(name: str) -> str:
    return _TITLES.get(name, name)


def number(name: str, value: float, signed: bool = False) -> str:
    return f"{value:{'+' * signed}z.{_DIGITS.get(name, 3)}f}"


def figure(name: str, estimate: Sequence[Any] | None, signed: bool = False) -> tuple[str, str]:
    """An estimate's value, and its interval if it has one."""
    if estimate is None:
        return "n/a", ""
    value, *ends = (number(name, each, signed) for each in estimate if each is not None)
    return value, " to ".join(ends)


def inline(name: str, estimate: Sequence[Any] | None, signed: bool = False) -> str:
    value, interval = figure(name, estimate, signed)
    return f"{value} ({interval})" if interval else value


def caveats(summary: dict[str, Any]) -> list[str]:
    """What a reader of the metrics must also know."""
    fate = "left out of every figure" if summary["measured_only"] else "counted as failures in the three metrics"
    counts = {
        f"Missing pictures, {fate}": len(summary["missing"]),
        f"Unreadable pictures, {fate}": len(summary["unreadable"]),
        "Pictures that no prompt names, left out of every figure": len(summary["unlisted"]),
        "Pictures with no head count, left out of count accuracy and spread": len(summary["without_head_count"]),
        "Pictures that are copies of others, whose faces count as repeats": summary.get("copies"),
        "Pictures with no face, which pass unique face accuracy": summary["without_faces"],
        "Pictures with a damaged face, which the three metrics take for a new person": summary.get("with_damage"),
        "Pictures with a face too small to judge, whose similarities are unreliable": summary["with_small_faces"],
    }
    for name, answers in summary.get("answers", {}).items():
        counts[f"Unreadable answers of {answers['asked']:,}, left out of {title(name).lower()}"] = answers["unreadable"]
    for name in (name for name in LOWER_IS_BETTER if name in summary["scorers"]):
        unscored = summary["measured"] - summary["scored"].get(name, 0)
        counts[f"Pictures with no two people to compare, left out of {title(name).lower()}"] = unscored
    if "identity_consistency" in summary["scorers"]:
        unscored = summary["measured"] - summary["scored"].get("identity_consistency", 0)
        counts["Pictures with no face in one of their references, left out of the face model's identity"] = unscored
    return [f"{caveat}: {count:,}." for caveat, count in counts.items() if count]


def verdicts(summary: dict[str, Any]) -> str:
    return ", ".join(f"{outcome.lower()} {count:,}" for outcome, count in summary["verdicts"].items())


def directions(names: Iterable[str]) -> list[str]:
    notes = {name: f"{title(name)} is better when lower." for name in LOWER_IS_BETTER}
    notes[DISTINCT] = "Known characters are meant to come back, so global identity spread says little here."
    return [notes[name] for name in names if name in notes]


def method(summary: dict[str, Any]) -> dict[str, str]:
    """The models and thresholds behind a run's metrics."""
    return {
        **face_method(summary),
        "Look-alike threshold": str(summary["thresholds"]["lookalike"]),
        **{title(name): scorer(summary, name) for name in summary["quality"]},
        **({"Pictures": drawn} if (drawn := origin(summary)) else {}),
    }


def face_method(summary: dict[str, Any]) -> dict[str, str]:
    """All that must be equal for the three metrics to compare."""
    return {
        "Face detector": summary["models"]["detector"],
        "Face embedder": summary["models"]["embedder"],
        "Detection mode": summary["mode"],
        "Least face size": f"{summary['min_face_size']} px",
        "Duplicate threshold": str(summary["thresholds"]["duplicate"]),
    }


def scorer(summary: dict[str, Any], name: str) -> str:
    return ", ".join(map(str, summary["scorers"][name].values()))


def origin(summary: dict[str, Any]) -> str | None:
    """How `generate` drew the images, if it did."""
    if not (generation := summary["generation"]):
        return None
    settings = generation["settings"]
    lora = f"LoRA {generation['lora']} ({settings['lora']:.8})" if generation["lora"] else "no LoRA"
    lora += f" at {settings['lora_strength']:g}" if settings.get("lora_strength") is not None else ""
    model = f"{generation['preset']} from {public_name(settings['source'])}, guidance {settings['guidance']:g}"
    model += ", in 4 bits" * bool(settings.get("quantised"))
    return f"{model}, {lora}, {settings['size']} px, {settings['steps']} steps"
