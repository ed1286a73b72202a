"""ADPO: known characters, learned from pairs of images in which one is better on every aspect."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch

from disco_core.errors import DiscoError
from training.config.schema import Config
from training.memory.estimate import Workload
from training.objectives import Objective
from training.objectives.adpo import Adpo
from training.output.checkpoint import Source
from training.output.report import ReportLayout
from training.policies import Policy
from training.policies.adapter import Adapter
from training.prompts import Prompt
from training.trainer.groups import GroupSource, Sampler
from training.trainer.learner import Learner

from ..base import Scorers
from .labelled import Couples, LabelledPairs, read_couples
from .rounds import GeneratedPairs
from .task import CharacterTask

PANELS = {
    "Loss": ["loss"],
    "Share of pairs ranked right": ["pair_accuracy"],
    "Change in denoising error": ["error_change/winner", "error_change/loser"],
}


class AdpoTask(CharacterTask):
    @property
    def layout(self) -> ReportLayout:
        return self.layout_with(PANELS, progress="loss")

    def check(self, prompts: Sequence[Prompt]) -> None:
        super().check(prompts)
        adpo = self.config.adpo
        if adpo.pairs and (self.config.prompts.file or adpo.candidates):
            raise DiscoError(
                "--adpo.pairs has its own prompts and images. Leave out --prompts.file and --adpo.candidates."
            )
        if adpo.beta_range * (math.exp(adpo.beta_slope * adpo.beta_centre) - 1) >= 1:
            raise DiscoError(
                "With this --adpo.beta-range, slope and centre, beta turns negative and close pairs train backwards."
            )

    def own_prompts(self) -> list[Prompt]:
        return [*dict.fromkeys(couple.prompt for couple in self._couples.kept)] if self._couples else []

    def load_scorers(self, device: torch.device) -> Scorers:
        digests = {Source.LABELLED_PAIRS: self._couples.digest()} if self._couples else {}
        scorers = super().load_scorers(device)
        return scorers._replace(digests=scorers.digests | digests)

    def objective(self, policy: Policy, adapter: Adapter) -> Objective:
        return Adpo(policy, adapter, self.config.adpo)

    def group_source(
        self, sampler: Sampler, prompts: Sequence[Prompt], learner: Learner, digests: dict[str, str]
    ) -> GroupSource:
        if self._couples:
            return LabelledPairs(sampler, self.scorer, learner, self._couples)
        return GeneratedPairs(sampler, self.scorer, learner, prompts, digests)

    def workload(self, config: Config, policy: Policy, adapter: Adapter) -> Workload:
        """The candidates are generated once a round. A group is then two of them, denoised without guidance."""
        fresh = super().workload(config, policy, adapter)
        rounds = 0 if config.adpo.pairs else math.ceil(config.epochs / (config.adpo.round_epochs or config.epochs))
        return fresh._replace(
            passes_per_group=2 * (fresh.passes_per_image / policy.passes_per_step - config.sampling.steps),
            learning_batch=2 * config.adpo.noise_levels,
            stored_images=rounds * config.adpo.prompts * config.sampling.group_size,
            stored_loras=max(rounds - 1, 0),
        )

    @cached_property
    def _couples(self) -> Couples | None:
        return read_couples(path, self.config.adpo) if (path := self.config.adpo.pairs) else None
