"""Generate a group of images for one prompt, and score it in the background while the next is generated."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched
from queue import SimpleQueue
from threading import Thread
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from training.common.randomness import Stream, numpy_generator, sample_generators
from training.config.schema import Config
from training.objectives import Objective, Scores
from training.policies import Condition, Policy
from training.policies.rollout import Rollout, roll_out
from training.prompts import Prompt

from .curriculum import Curriculum

RewardScorer = Callable[[Tensor, Prompt], Scores]  # takes a group's [batch, height, width, 3] uint8 images


@dataclass(frozen=True)
class Group:
    """Several images for one prompt. One rank owns them all, so rewards and advantages need no exchange."""

    rollouts: list[Rollout]
    scores: Future[Scores]
    rng: np.random.Generator


@dataclass
class Sampler:
    config: Config
    policy: Policy
    objective: Objective
    scorer: RewardScorer
    _scoring: Future[Scores] | None = None

    def conditions(self, prompts: Sequence[Prompt]) -> list[Condition]:
        """Encode prompts in batches, since a text encoder that is off the GPU is copied to it for each call."""
        conditions = []
        for batch in batched(prompts, self.config.evaluation.micro_batch):
            together = self.policy.encode(batch)
            conditions += [{name: values[at : at + 1] for name, values in together.items()} for at in range(len(batch))]
        return conditions

    def sample(
        self, prompt: Prompt, epoch: int, index: int, size: int | None = None, condition: Condition | None = None
    ) -> Group:
        """Generate the group at this place in the run. It has `size` images, or as many as the config says."""
        seed, sampling = self.config.seed, self.config.sampling
        generators = sample_generators(numpy_generator(seed, Stream.NOISE, epoch, index), size or sampling.group_size)
        rng = numpy_generator(seed, Stream.OBJECTIVE, epoch, index)
        exploration = self.objective.exploration(sampling.steps, rng)
        condition = condition or self.policy.encode([prompt])
        rollouts = [
            roll_out(self.policy, condition, batch, sampling.size, sampling.steps, exploration)
            for batch in batched(generators, sampling.micro_batch)
        ]
        images = torch.cat([self.policy.decode(rollout.final) for rollout in rollouts])
        return Group(rollouts, self._score_later(images, prompt), rng)

    def abandon(self) -> None:
        """Forget the last group, after a moment for it to end: a thread cut off inside torch aborts the process."""
        wait([self._scoring] if self._scoring else [], timeout=10)
        self._scoring = None

    def _score_later(self, images: Tensor, prompt: Prompt) -> Future[Scores]:
        """Waiting for the group before bounds memory, and brings a failure out at once."""
        if self._scoring:
            self._scoring.result()
        self._scoring = future = Future[Scores]()
        _scoring_queue(self.policy.device).put((future, partial(self.scorer, images, prompt)))
        return future


@cache
def _scoring_queue(device: torch.device) -> SimpleQueue[tuple[Future[Scores], Callable[[], Scores]]]:
    """Start the thread that scores. It is kept, since CUDA's libraries keep their plans for each thread."""
    queue = SimpleQueue[tuple[Future[Scores], Callable[[], Scores]]]()

    def finish(future: Future[Scores], work: Callable[[], Scores]) -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    def serve() -> None:
        if device.type == "cuda":
            torch.cuda.set_device(device)  # a new thread starts on GPU 0
        while True:
            finish(*queue.get())

    Thread(target=serve, daemon=True).start()  # unlike an executor's, it cannot hold up the exit while it retries
    return queue


class GroupSource(Protocol):
    """Where the loop's groups come from: fresh rollouts, or stored ones."""

    sampler: Sampler

    def prepare(self) -> dict[str, float]:
        """Make whatever the epochs share, and return its metrics."""

    def groups(self, epoch: int, indices: Sequence[int]) -> list[Group]: ...

    def trial(self, prompt: Prompt, size: int) -> Group:
        """Return a group to try every stage on, before anything is prepared."""


@dataclass
class FreshGroups:
    sampler: Sampler
    curriculum: Curriculum

    def prepare(self) -> dict[str, float]:
        return {}

    def groups(self, epoch: int, indices: Sequence[int]) -> list[Group]:
        sampler, seed = self.sampler, self.sampler.config.seed
        prompts = [self.curriculum.draw(epoch, numpy_generator(seed, Stream.PROMPT, epoch, at)) for at in indices]
        asked = zip(prompts, indices, sampler.conditions(prompts), strict=True)
        return [sampler.sample(prompt, epoch, index, condition=condition) for prompt, index, condition in asked]

    def trial(self, prompt: Prompt, size: int) -> Group:
        return self.sampler.sample(prompt, 0, 0, size)
