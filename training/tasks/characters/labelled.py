"""Pairs from a file of labels, whose images may come from any generator, and whose winners from a judge or a person."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps

from disco_core.errors import DiscoError
from disco_core.images import as_pil, read_picture
from training.common.labels import Label, fingerprints, read_labels
from training.config.schema import AdpoConfig
from training.config.sizes import width_and_height
from training.prompts import Prompt

from .probe import probe
from .replay import Pair, PairSource


class Couple(NamedTuple):
    prompt: Prompt
    pictures: tuple[Path, ...]  # the winner, then the loser
    gap: float  # the winner's mean lead, in standard deviations


class Couples(NamedTuple):
    kept: list[Couple]
    metrics: dict[str, float]

    def digest(self) -> str:
        """Images count by their pixels, so the folder may move. One that cannot be read shows here."""
        seen = fingerprints(path for couple in self.kept for path in couple.pictures)
        rows = [(couple.prompt.prompt, *map(seen.get, couple.pictures), round(couple.gap, 6)) for couple in self.kept]
        return hashlib.sha256(repr(rows).encode()).hexdigest()


def read_couples(path: Path, config: AdpoConfig) -> Couples:
    """Apply ADPO's rules to the labels. An aspect on which a pair has no label counts neither for it nor against it."""
    labels = [label for label in read_labels(path) if label.aspect in config.aspects and label.references]
    by_couple: dict[tuple[Prompt, frozenset[Path]], list[Label]] = defaultdict(list)
    for label in labels:
        prompt = Prompt(label.prompt, label.people, references=tuple(map(str, label.references)))
        by_couple[prompt, frozenset(label.pictures)].append(label)
    scores, ordered, kept = _standardised(labels), 0, []
    for (prompt, _), own in by_couple.items():
        first = own[0].pictures
        vote = fmean(1 if label.pictures[label.preferred] == first[0] else -1 for label in own)
        if not vote or (config.dominance and abs(vote) < 1):
            continue
        ordered += 1
        winner, loser = first if vote > 0 else first[::-1]
        aspects = [label.aspect for label in own if (label.aspect, winner) in scores]
        if config.threshold is None or all(scores[aspect, winner] >= config.threshold for aspect in aspects):
            gaps = [scores[aspect, winner] - scores[aspect, loser] for aspect in aspects if (aspect, loser) in scores]
            kept.append(Couple(prompt, (winner, loser), max(fmean(gaps), 0) if gaps else config.beta_centre))
    if not kept:
        advice = "Lower --adpo.threshold." if ordered else "Each needs references, and a winner on --adpo.aspects."
        raise DiscoError(f"None of the {len(by_couple):,} pairs in {path} can be trained on. {advice}")
    return Couples(kept, {"pairs/possible": len(by_couple), "pairs/ordered": ordered, "pairs/kept": len(kept)})


def _standardised(labels: Sequence[Label]) -> dict[tuple[str, Path], float]:
    """Return the score of each image that has one, by aspect and image."""
    by_aspect: dict[str, dict[Path, float]] = defaultdict(dict)
    for label in labels:
        by_aspect[label.aspect] |= {
            path: score for path, score in zip(label.pictures, label.scores, strict=True) if score
        }
    standardised: dict[tuple[str, Path], float] = {}
    for aspect, own in by_aspect.items():
        if own:
            mean, std = np.mean([*own.values()]), np.std([*own.values()])
            standardised |= {(aspect, path): float((score - mean) / (std or 1)) for path, score in own.items()}
    return standardised


@dataclass
class LabelledPairs(PairSource):
    couples: Couples

    def __len__(self) -> int:
        return len(self.couples.kept)

    def prepare(self) -> dict[str, float]:
        if self.ranks.is_main:
            counts = self.couples.metrics
            print(
                f"Of {counts['pairs/possible']:,} labelled pairs, {counts['pairs/ordered']:,} have a winner, "
                f"and {len(self):,} are kept."
            )
        self.show_examples()
        prompts = [couple.prompt for couple in self.couples.kept]
        return self.couples.metrics | probe(self.sampler, self.scorer, self.learner, prompts).spreads

    def pair(self, index: int) -> Pair:
        """Images are scaled and cropped to the training size."""
        prompt, pictures, gap = self.couples.kept[index]
        size = width_and_height(self.config.sampling.size)
        fitted = (ImageOps.fit(as_pil(read_picture(path)), size, Image.Resampling.LANCZOS) for path in pictures)
        latents = torch.cat([self.policy.encode_image(torch.from_numpy(np.array(image))) for image in fitted])
        return Pair(prompt, latents, np.array([[gap], [0]]))
