"""`python -m training.critic test`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from tqdm import tqdm

from disco_core.aspects import ASPECTS, Aspect, Review, Scene
from disco_core.critic import check_critic, load_critic
from disco_core.critic.folder import TRAINED_ON, read_card
from disco_core.errors import DiscoError
from disco_core.files import write_json
from disco_core.images import read_picture
from disco_core.quality import MODELS, load_quality
from training.common.intervals import Estimate, clopper_pearson
from training.common.labels import Label, fingerprints, read_labels
from training.common.paths import public_way
from training.config.schema import FaceConfig
from training.scorers import FaceSpec

from .baselines import by_comparison, by_faces, by_quality, by_rating
from .options import AccuracyOptions

VERSION = 1
SCENES_AT_ONCE = 16

Reviewer = Callable[[Aspect, Sequence[Scene]], list[Review]]
Reviews = dict[Label, list[Review]]


def measure_accuracy(options: AccuracyOptions) -> dict[str, Any]:
    """Prints the table, and gives what --output holds."""
    if options.output and options.output.exists():
        raise DiscoError(f"{options.output} already exists. Choose another --output.")
    critic_id = check_critic(options.critic)
    labels = _testable(read_labels(options.labels), options.critic)
    reviews: dict[str, Reviews] = {}
    for name, reviewer, aspects in _reviewers(options, {label.aspect for label in labels}):
        reviews[name] = _review(name, reviewer, [label for label in labels if label.aspect in aspects])
        del reviewer  # so that two models are never in memory together
    accuracy = {
        aspect: {"pairs": len(chosen)}
        | {name: _accuracy(chosen, found) for name, found in reviews.items() if chosen[0] in found}
        for aspect in ASPECTS
        if (chosen := [label for label in labels if label.aspect == aspect])
    }
    pairs = [_pair(label, reviews, options.labels.parent) for label in labels]
    result = {"version": VERSION, "critic": critic_id, "accuracy": accuracy, "pairs": pairs}
    print(_table(accuracy, list(reviews)))
    if options.output:
        write_json(options.output, result)
    return result


def _testable(labels: list[Label], critic: Path) -> list[Label]:
    seen = fingerprints(path for label in labels for path in (*label.pictures, *label.references))
    trained_on = set((critic / TRAINED_ON).read_text(encoding="utf-8-sig").split())
    learnt = read_card(critic).questions
    tests: dict[str, Callable[[Label], bool]] = {
        "have a picture that the critic was trained on": lambda label: any(
            seen[path] in trained_on for path in label.pictures
        ),
        "are about an aspect that the critic never learnt": lambda label: label.aspect not in learnt,
    }
    for fault, has_fault in tests.items():
        kept = [label for label in labels if not has_fault(label)]
        if not kept:
            raise DiscoError(f"Nothing can be tested: all {len(labels):,} pairs {fault}.")
        if len(kept) < len(labels):
            print(f"Left out: {len(labels) - len(kept):,} of {len(labels):,} pairs {fault}.")
        labels = kept
    return labels


def _reviewers(options: AccuracyOptions, labelled: set[Aspect]) -> Iterator[tuple[str, Reviewer, Sequence[Aspect]]]:
    """The quick ones first, so that a missing model does not waste the critic's long pass."""
    if options.face_pack != "none" and "identity_consistency" in labelled:
        faces = FaceSpec(FaceConfig(options.face_pack, "thorough")).load(options.device)
        yield "ArcFace", partial(by_faces, faces.analyse), ["identity_consistency"]
        del faces
    if options.quality != "none":
        quality = load_quality(options.quality, options.quality_folder, options.device)
        yield options.quality, partial(by_quality, quality), ASPECTS
        del quality
    critic = load_critic(options.critic, options.device)
    yield "critic", critic.review, ASPECTS
    if critic.card.face_size:
        yield "comparison", partial(by_comparison, critic), ["identity_consistency"]
    if options.untrained:
        for weight in critic.adapter.parameters():
            weight.zero_()
        yield "untrained", partial(by_rating, critic), ASPECTS


def _review(name: str, reviewer: Reviewer, labels: list[Label]) -> Reviews:
    """An image is reviewed once for each aspect, however many pairs it is in."""
    found: dict[tuple[Aspect, Path, str, tuple[Path, ...]], Review] = {}
    asked = {aspect: ASPECTS[0] if name in MODELS else aspect for aspect in ASPECTS}  # HPS has one score for all
    keys = {
        label: [(asked[label.aspect], path, label.prompt, label.references) for path in label.pictures]
        for label in labels
    }
    distinct = dict.fromkeys(key for pair in keys.values() for key in pair)
    with tqdm(total=len(distinct), desc=name, unit="picture", disable=None) as progress:
        for aspect in ASPECTS:
            waiting = [key for key in distinct if key[0] == aspect]
            for first in range(0, len(waiting), SCENES_AT_ONCE):
                batch = waiting[first : first + SCENES_AT_ONCE]
                scenes = [
                    Scene(read_picture(path), prompt, [read_picture(each) for each in references])
                    for _, path, prompt, references in batch
                ]
                found.update(zip(batch, reviewer(aspect, scenes), strict=True))
                progress.update(len(batch))
    return {label: [found[key] for key in pair] for label, pair in keys.items()}


def _accuracy(labels: list[Label], reviews: Reviews) -> dict[str, Any]:
    margins = [reviews[label][label.preferred].score - reviews[label][1 - label.preferred].score for label in labels]
    return agreement(margins, [label.pictures for label in labels])._asdict() | {"ties": margins.count(0)}


def _pair(label: Label, reviews: dict[str, Reviews], folder: Path) -> dict[str, Any]:
    return {
        "aspect": label.aspect,
        "pictures": [public_way(path, folder) or path.name for path in label.pictures],
        "preferred": label.preferred,
        "scores": {name: [each.score for each in found[label]] for name, found in reviews.items() if label in found},
        "critiques": [each.critique for each in reviews["critic"][label]],
    }


def cell(figure: dict[str, Any] | None) -> str:
    if figure is None:
        return "-"
    ties = f", {figure['ties']} tied" if figure["ties"] else ""
    return f"{figure['value']:.1f} ({figure['low']:.1f} to {figure['high']:.1f}){ties}"


def _table(accuracy: dict[Aspect, dict[str, Any]], names: list[str]) -> str:
    lines = [["", "pairs", *names]]
    lines += [[aspect, str(row["pairs"]), *(cell(row.get(name)) for name in names)] for aspect, row in accuracy.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rows = ["   ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join(["Pairwise accuracy in percent, with 95% intervals. A tie counts as half.", *rows])


def agreement(margins: Sequence[float], pictures: Sequence[tuple[Hashable, Hashable]]) -> Estimate:
    """From each pair's preferred score minus its other, and its two images. A tie counts as half.

    Pairs that share an image tend to be right or wrong together. So the interval is that of as many independent
    pairs as would scatter equally (Korn and Graubard's).
    """
    credit = (np.sign(margins) + 1) / 2
    share = float(credit.mean())
    linked = DisjointSet(picture for pair in pictures for picture in pair)
    for pair in pictures:
        linked.merge(*pair)
    numbers: dict[Hashable, int] = {}
    clusters = [numbers.setdefault(linked[first], len(numbers)) for first, _ in pictures]
    variance = float((np.bincount(clusters, credit - share) ** 2).sum()) / len(credit) ** 2
    independent = min(round(share * (1 - share) / variance), len(credit)) if variance > 1e-12 else len(numbers)
    _, low, high = clopper_pearson(share * independent, independent)
    return Estimate(100 * share, low, high)
