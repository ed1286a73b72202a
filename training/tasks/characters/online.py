"""Known characters by GRPO: fresh groups, rewarded on the same three aspects that rank ADPO's pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from training.config.schema import AdpoConfig
from training.objectives import Objective, Scores
from training.objectives.grpo import Grpo
from training.output.report import ReportLayout
from training.policies import Policy
from training.policies.adapter import Adapter
from training.prompts import Prompt
from training.trainer.curriculum import Curriculum
from training.trainer.groups import FreshGroups, GroupSource, Sampler
from training.trainer.learner import Learner

from ..base import Scorers
from .probe import probe
from .scenes import SceneScorer
from .task import TITLES, CharacterTask


@dataclass
class AspectReward:
    """The sum of the aspects, each in standard deviations of the starting model's scores, since their units differ."""

    scorer: SceneScorer
    config: AdpoConfig
    spreads: dict[str, float] = field(default_factory=dict)  # measured after the smoke test

    def __call__(self, images: Tensor, prompt: Prompt) -> Scores:
        return self.combine(self.scorer(images, prompt).rewards[:, self.scorer.columns])

    def combine(self, scores: np.ndarray) -> Scores:
        """An image that got no score on an aspect counts as its group's average there."""
        rewards, metrics = np.zeros(len(scores)), {}
        for aspect, column in zip(self.config.aspects, scores.T, strict=True):
            if np.isfinite(column).any():
                metrics[f"reward/{aspect}"] = mean = np.nanmean(column)
                weight = self.config.identity_weight if aspect == "identity_consistency" else 1
                rewards += weight / self.spreads.get(f"spread/{aspect}", 1) * np.nan_to_num(column, nan=mean)
        return Scores(rewards, metrics | {"reward": rewards.mean()})


@dataclass
class FreshScenes(FreshGroups):
    reward: AspectReward
    learner: Learner
    prompts: Sequence[Prompt]

    def prepare(self) -> dict[str, float]:
        config, reward = self.sampler.config, self.reward
        groups, reward.spreads = probe(self.sampler, reward.scorer, self.learner, self.prompts)
        if self.learner.ranks.is_main:
            orders = (np.argsort(-reward.combine(group.scores).rewards) for group in groups)
            pairs = ((group.prompt, group.images[order[[0, -1]]]) for group, order in zip(groups, orders, strict=True))
            reward.scorer.save_examples(config, pairs)
        return reward.spreads


class OnlineTask(CharacterTask):
    reward: AspectReward  # once the scorers are loaded

    @property
    def layout(self) -> ReportLayout:
        rewards = {f"{TITLES[aspect]}, in training": [f"reward/{aspect}"] for aspect in self.config.adpo.aspects}
        panels = {
            "Total reward": ["reward"],
            **rewards,
            "KL from the base model": ["kl"],
            "Gradient norm": ["gradient_norm"],
        }
        return self.layout_with(panels, progress="reward")

    def load_scorers(self, device: torch.device) -> Scorers:
        scorers = super().load_scorers(device)
        self.reward = AspectReward(self.scorer, self.config.adpo)
        return scorers._replace(reward=self.reward)

    def objective(self, policy: Policy, adapter: Adapter) -> Objective:
        return Grpo(policy, adapter, self.config.grpo)

    def group_source(
        self, sampler: Sampler, prompts: Sequence[Prompt], learner: Learner, digests: dict[str, str]
    ) -> GroupSource:
        return FreshScenes(sampler, Curriculum(prompts, self.config.prompts), self.reward, learner, prompts)
