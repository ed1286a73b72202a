"""A few scored groups from the starting model, for a run that keeps no candidates. They set each aspect's scale."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from disco_core.aspects import Aspect
from disco_core.errors import DiscoError
from training.common import batched
from training.common.randomness import Stream, numpy_generator
from training.policies.rollout import generate_images
from training.prompts import Prompt
from training.trainer.groups import Sampler
from training.trainer.learner import Learner

from .scenes import SceneScorer

PROMPTS, GROUP_SIZE = 16, 4


class ScoredGroup(NamedTuple):
    prompt: Prompt
    images: Tensor
    scores: np.ndarray  # [images, aspects], of the chosen aspects


def probe(sampler: Sampler, scorer: SceneScorer, learner: Learner, prompts: Sequence[Prompt]) -> list[ScoredGroup]:
    config, mine = sampler.config, []
    generate = partial(generate_images, sampler.policy, size=config.sampling.size, steps=config.sampling.steps)
    for index in learner.ranks.share(range(PROMPTS)):
        rng = numpy_generator(config.seed, Stream.PAIRS, 0, index)
        prompt, seeds = prompts[int(rng.integers(len(prompts)))], rng.integers(2**62, size=GROUP_SIZE).tolist()
        with learner.adapter.reference_model():  # so that a resumed run finds the same scales
            images = torch.cat([generate([prompt], each) for each in batched(seeds, config.sampling.micro_batch)]).cpu()
        mine.append((index, ScoredGroup(prompt, images, scorer(images, prompt).rewards[:, scorer.columns])))
    return [group for _, group in sorted(learner.ranks.gather(mine), key=lambda each: each[0])]


def spreads(groups: Sequence[ScoredGroup], aspects: Sequence[Aspect]) -> dict[str, float]:
    """Return each aspect's standard deviation, or 1 where its scores all tie."""
    found = {}
    for index, aspect in enumerate(aspects):
        scores = np.concatenate([group.scores[:, index] for group in groups])
        if not np.isfinite(scores).any():
            raise DiscoError("None of the judge's first answers can be read. Choose a larger --adpo.judge.model.")
        found[f"spread/{aspect}"] = float(np.nanstd(scores)) or 1.0
    return found
