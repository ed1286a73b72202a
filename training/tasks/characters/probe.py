"""A few scored groups from the starting model, for a run that keeps no candidates. They set each aspect's scale."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.common.randomness import Stream, numpy_generator
from training.output.checkpoint import latest_record
from training.output.folder import RunFolder
from training.policies.rollout import generate_images
from training.prompts import Prompt
from training.trainer.groups import Sampler
from training.trainer.learner import Learner

from .pairs import readable, spreads
from .scenes import SceneScorer

PROMPTS, GROUP_SIZE = 16, 4


class ScoredGroup(NamedTuple):
    prompt: Prompt
    images: Tensor
    scores: np.ndarray  # [images, aspects], of the chosen aspects


class Probe(NamedTuple):
    groups: list[ScoredGroup]
    spreads: dict[str, float]  # as the row of epoch 0 holds them


def probe(sampler: Sampler, scorer: SceneScorer, learner: Learner, prompts: Sequence[Prompt]) -> Probe:
    """A resumed run keeps the scales that it began with, and gets no groups."""
    config, mine = sampler.config, []
    if saved := latest_record(RunFolder(config)):
        return Probe([], {name: value for name, value in saved.history[0].items() if name.startswith("spread/")})
    generate = partial(generate_images, sampler.policy, size=config.sampling.size, steps=config.sampling.steps)
    for index in learner.ranks.share(range(PROMPTS)):
        rng = numpy_generator(config.seed, Stream.PAIRS, 0, index)
        prompt, seeds = prompts[int(rng.integers(len(prompts)))], rng.integers(2**62, size=GROUP_SIZE).tolist()
        images = torch.cat([generate([prompt], each) for each in batched(seeds, config.sampling.micro_batch)]).cpu()
        mine.append((index, ScoredGroup(prompt, images, scorer(images, prompt).rewards[:, scorer.columns])))
    groups = [group for _, group in sorted(learner.ranks.gather(mine), key=lambda each: each[0])]
    return Probe(groups, spreads(readable(np.stack([group.scores for group in groups])), config.adpo))
