"""The loop fed with pairs: each group is a winner and a loser that exist already."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from disco_core.errors import DiscoError
from training.common.randomness import Stream, numpy_generator
from training.objectives import Scores
from training.policies import Condition
from training.policies.rollout import Rollout
from training.prompts import Prompt
from training.trainer.groups import Group, Sampler
from training.trainer.learner import Learner

from .scenes import SceneScorer

TRIALS = 8  # batches that a judge gets to give one readable answer


class Pair(NamedTuple):
    prompt: Prompt
    latents: Tensor  # the winner's, then the loser's
    scores: np.ndarray  # [2, aspects], standardised


@dataclass
class PairSource(ABC):
    sampler: Sampler
    scorer: SceneScorer
    learner: Learner

    def __post_init__(self) -> None:
        self.config, self.policy, self.ranks = self.sampler.config, self.sampler.policy, self.learner.ranks
        self.first_epoch = 0  # of the present pairs

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def pair(self, index: int) -> Pair: ...

    def groups(self, epoch: int, indices: Sequence[int]) -> list[Group]:
        first = (epoch - self.first_epoch) * self.config.sampling.groups
        pairs = [self.pair(self.in_turn(Stream.PAIRS, first + index, len(self))) for index in indices]
        conditions = self.sampler.conditions([pair.prompt for pair in pairs])
        return [
            self._group(condition, pair, numpy_generator(self.config.seed, Stream.OBJECTIVE, epoch, index))
            for index, pair, condition in zip(indices, pairs, conditions, strict=True)
        ]

    def trial(self, prompt: Prompt, size: int) -> Group:
        """Pair a fresh candidate with itself, since there are no pairs yet."""
        for index in range(TRIALS):
            group = self.sampler.sample(prompt, 0, index, size)
            if np.isfinite(group.scores.result().rewards[:, self.scorer.columns]).all(axis=1).any():
                rollout = group.rollouts[0]
                return self._group(rollout.condition, Pair(prompt, rollout.final[[0, 0]], np.zeros((2, 1))), group.rng)
        raise DiscoError("None of the judge's first answers can be read. Choose a larger --adpo.judge.model.")

    def in_turn(self, stream: Stream, turn: int, count: int) -> int:
        """Each of `count` things comes once, in a shuffled order, before any comes again."""
        lap, place = divmod(turn, count)
        return int(numpy_generator(self.config.seed, stream, lap).permutation(count)[place])

    def show_examples(self) -> None:
        """Show the first pairs that training will meet."""
        if self.ranks.is_main:
            pairs = (self.pair(self.in_turn(Stream.PAIRS, turn, len(self))) for turn in range(len(self)))
            self.scorer.save_examples(self.config, ((pair.prompt, self.policy.decode(pair.latents)) for pair in pairs))

    def _group(self, condition: Condition, pair: Pair, rng: np.random.Generator) -> Group:
        sigmas = self.policy.sigmas(self.config.sampling.size, self.config.sampling.steps)
        scored = Future[Scores]()
        scored.set_result(Scores(pair.scores, {}))
        return Group([Rollout(condition, sigmas, [], pair.latents.to(self.policy.latent_device))], scored, rng)
