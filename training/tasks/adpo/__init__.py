"""ADPO: scenes with known characters, learned from stored pairs of the starting model's own images."""

import math
from collections.abc import Mapping, Sequence

import torch

from disco_core.aspects import ASPECTS
from disco_core.errors import DiscoError
from disco_core.matching import subject
from training.config.schema import Config
from training.memory.estimate import Workload
from training.objectives import Objective
from training.objectives.adpo import Adpo
from training.output.checkpoint import Row, Source
from training.output.report import ReportLayout
from training.policies import Policy
from training.policies.adapter import Adapter
from training.prompts import Prompt
from training.prompts.references import shown_reference
from training.scorers import CriticSpec, FaceSpec, JudgeSpec, QualitySpec, ScorerSpec
from training.trainer.groups import GroupSource, Sampler
from training.trainer.learner import Learner

from ..base import Scorers, Task
from .candidates import Candidates
from .replay import StoredPairs
from .scenes import Panel, SceneScorer

TITLES: dict[str, str] = {aspect: aspect.replace("_", " ").capitalize() for aspect in ASPECTS}
PANELS = {
    **{f"{title}, in validation": [f"eval.{aspect}"] for aspect, title in TITLES.items()},
    "Loss": ["loss"],
    "Share of pairs ranked right": ["pair_accuracy"],
    "Change in denoising error": ["error_change/winner", "error_change/loser"],
}


class AdpoTask(Task):
    @property
    def scorer_specs(self) -> list[ScorerSpec]:
        config, adpo = self.config, self.config.adpo
        if adpo.critic:
            return [CriticSpec(adpo.critic, adpo.critic_servers, config.quality.patience_seconds)]
        return [JudgeSpec(adpo.judge), FaceSpec(config.faces), QualitySpec(config.quality)]

    @property
    def layout(self) -> ReportLayout:
        return ReportLayout("task_adpo.html", TITLES, {}, PANELS, digits={}, progress="loss")

    def check(self, prompts: Sequence[Prompt]) -> None:
        config, adpo = self.config, self.config.adpo
        if not adpo.aspects or len(set(adpo.aspects)) < len(adpo.aspects):
            raise DiscoError("--adpo.aspects needs at least one aspect, and each only once.")
        if config.reward.custom:
            raise DiscoError("ADPO ranks images by its three aspects, and cannot use a reward of your own.")
        if adpo.critic_servers and not adpo.critic:
            raise DiscoError("--adpo.critic-servers needs --adpo.critic, the critic that they must run.")
        if not adpo.critic and not (adpo.judge.model and config.quality.model):
            raise DiscoError("Without --adpo.critic, ADPO needs --adpo.judge.model and --quality.model.")
        if adpo.beta_range * (math.exp(adpo.beta_slope * adpo.beta_centre) - 1) >= 1:
            raise DiscoError(
                "With this --adpo.beta-range, slope and centre, beta turns negative and close pairs train backwards."
            )
        if bare := next((prompt for prompt in prompts if not prompt.references), None):
            raise DiscoError(
                f"ADPO needs references with every prompt, and {bare.prompt!r:.80} has none. "
                "Give --prompts.file and --evaluation.prompts from `python -m training.prompts narrative`."
            )

    def check_references(self, files: Sequence[str], device: torch.device) -> None:
        """One without a face must not stop the run hours in."""
        if not self.config.adpo.critic:
            faces = FaceSpec(self.config.faces).load(device)
            for file in files:
                subject(faces.analyse([shown_reference(file)])[0], file)

    def load_scorers(self, device: torch.device) -> Scorers:
        loaded = [spec.load(device) for spec in self.scorer_specs]
        aspects = loaded[0] if self.config.adpo.critic else Panel(*loaded)
        scorer = SceneScorer(aspects)
        return Scorers(scorer, scorer, {Source.SCORER: aspects.id}, {"scorer": aspects.id})

    def objective(self, policy: Policy, adapter: Adapter) -> Objective:
        return Adpo(policy, adapter, self.config.adpo)

    def group_source(
        self, sampler: Sampler, prompts: Sequence[Prompt], learner: Learner, digests: dict[str, str]
    ) -> GroupSource:
        return StoredPairs(sampler, prompts, Candidates(self.config, digests), learner.adapter, learner.ranks)

    def checkpoint_score(self, metrics: Mapping[str, float], first: Row) -> float:
        """Add the three aspects, each in standard deviations of the candidates' scores."""
        return sum(metrics[aspect] / first[f"spread/{aspect}"] for aspect in ASPECTS)

    def workload(self, config: Config, policy: Policy, adapter: Adapter) -> Workload:
        """The candidates are generated once. A group is then two of them, denoised without guidance."""
        fresh = super().workload(config, policy, adapter)
        return fresh._replace(
            passes_per_group=2 * (fresh.passes_per_image / policy.passes_per_step - config.sampling.steps),
            learning_batch=2 * config.adpo.noise_levels,
            stored_images=config.adpo.prompts * config.sampling.group_size,
        )
