"""What start-up, the loop and the report ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from training.config.schema import Config
from training.memory.estimate import Workload
from training.objectives import Objective
from training.output.checkpoint import Row
from training.output.report import ReportLayout
from training.policies import Policy
from training.policies.adapter import Adapter
from training.prompts import Prompt
from training.scorers import ScorerSpec
from training.trainer.groups import GroupSource, RewardScorer, Sampler
from training.trainer.learner import Learner
from training.trainer.validation import EvalScorer


class Scorers(NamedTuple):
    reward: RewardScorer
    evaluation: EvalScorer
    digests: dict[str, str]  # by `Source`; a resumed run must find the same
    description: dict[str, Any]  # for the summary


def passes_per_image(config: Config, policy: Policy, objective: Objective) -> float:
    """Count the forward passes that it takes to sample an image and learn from it."""
    plain, trained = objective.passes(config.sampling.steps, config.sampling.group_size)
    # A frozen base has no weight gradients, so its backward pass costs one forward. Checkpointing adds another.
    learning = plain + trained * (2 + bool(config.model.gradient_checkpointing))
    return policy.passes_per_step * (config.sampling.steps + learning)


@dataclass
class Task(ABC):
    config: Config

    @property
    @abstractmethod
    def scorer_specs(self) -> list[ScorerSpec]:
        """The models that it scores with, each once."""

    @property
    @abstractmethod
    def layout(self) -> ReportLayout: ...

    @abstractmethod
    def check(self, prompts: Sequence[Prompt]) -> None:
        """Refuse settings or prompts on which it cannot train."""

    def own_prompts(self) -> list[Prompt]:
        """Return the training prompts, if they come with its data."""
        return []

    def check_references(self, files: Sequence[str], device: torch.device) -> None:  # noqa: B027
        """Refuse reference images that its scorers cannot use."""

    @abstractmethod
    def load_scorers(self, device: torch.device) -> Scorers: ...

    @abstractmethod
    def objective(self, policy: Policy, adapter: Adapter) -> Objective: ...

    @abstractmethod
    def group_source(
        self, sampler: Sampler, prompts: Sequence[Prompt], learner: Learner, digests: dict[str, str]
    ) -> GroupSource: ...

    @abstractmethod
    def checkpoint_score(self, metrics: Mapping[str, float], first: Row) -> float:
        """Say how good a validation is, given the row of epoch 0. Minus infinity rules it out."""

    def checkpoint_error(self, metrics: Mapping[str, float]) -> float:
        """Say how far chance moves that score. The latest checkpoint within this of the highest is exported."""
        return 0

    def check_progress(self, history: Sequence[Row]) -> str | None:
        """Raise if the run cannot learn. Return a warning if it may not be learning."""
        return None

    def workload(self, config: Config, policy: Policy, adapter: Adapter) -> Workload:
        """Count the work of a run on fresh groups. `config` is the task's own, with some savings of memory."""
        sampling, objective = config.sampling, self.objective(policy, adapter)
        exploration = objective.exploration(sampling.steps, np.random.default_rng(0))
        passes = passes_per_image(config, policy, objective)
        return Workload(
            passes_per_image=passes,
            passes_per_group=sampling.group_size * passes,
            learning_batch=min(sampling.micro_batch, sampling.group_size),
            kept_steps=len(exploration.steps) + len(exploration.kept),
        )
