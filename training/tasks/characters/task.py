"""What every way of training on known characters shares: the scorers, the checks and the report."""

from collections.abc import Mapping, Sequence

import torch

from disco_core.aspects import ASPECTS, DISTINCT, DISTINCT_TITLE
from disco_core.errors import DiscoError
from disco_core.matching import subject
from training.output.checkpoint import Row, Source
from training.output.report import ReportLayout
from training.prompts import Prompt
from training.prompts.references import shown_reference
from training.scorers import CriticSpec, FaceSpec, JudgeSpec, QualitySpec, ScorerSpec

from ..base import Scorers, Task
from .scenes import FACE_IDENTITY, LIKENESS, PASSED, SHARES, Panel, Recogniser, SceneScorer

TITLES = {aspect: aspect.replace("_", " ").capitalize() for aspect in ASPECTS}


class CharacterTask(Task):
    scorer: SceneScorer  # once the scorers are loaded

    @property
    def scorer_specs(self) -> list[ScorerSpec]:
        config, adpo = self.config, self.config.adpo
        if adpo.critic:
            return [
                FaceSpec(config.faces),
                CriticSpec(adpo.critic, adpo.critic_servers, config.quality.patience_seconds),
            ]
        judge = [JudgeSpec(adpo.judge)] if adpo.judge.model else []
        quality = [QualitySpec(config.quality)] if config.quality.model else []
        return [*judge, FaceSpec(config.faces), *quality]

    def check(self, prompts: Sequence[Prompt]) -> None:
        config, adpo = self.config, self.config.adpo
        if not adpo.aspects or len(set(adpo.aspects)) < len(adpo.aspects):
            raise DiscoError("--adpo.aspects needs at least one aspect, and each only once.")
        if config.reward.custom:
            raise DiscoError("Known characters are scored on their three aspects, and not by a reward of your own.")
        if adpo.critic_servers and not adpo.critic:
            raise DiscoError("--adpo.critic-servers needs --adpo.critic, the critic that they must run.")
        for aspect, model, flag in [
            ("prompt_following", adpo.judge.model, "--adpo.judge.model"),
            ("visual_quality", config.quality.model, "--quality.model"),
        ]:
            if aspect in adpo.aspects and not (adpo.critic or model):
                raise DiscoError(f"{aspect} needs {flag} or --adpo.critic. Give one, or take it out of --adpo.aspects.")
        if bare := next((prompt for prompt in prompts if not prompt.references), None):
            raise DiscoError(
                f"Training on known characters needs references with every prompt, and {bare.prompt!r:.80} has none. "
                "Give --prompts.file and --evaluation.prompts from `python -m training.prompts narrative`."
            )

    def check_references(self, files: Sequence[str], device: torch.device) -> None:
        """One without a face must not stop the run hours in."""
        if "identity_consistency" in self.config.adpo.aspects and not self.config.adpo.critic:
            faces = FaceSpec(self.config.faces).load(device)
            for file in files:
                subject(faces.analyse([shown_reference(file)])[0], file)

    def load_scorers(self, device: torch.device) -> Scorers:
        adpo, loaded = self.config.adpo, {type(spec): spec.load(device) for spec in self.scorer_specs}
        recogniser = Recogniser(loaded[FaceSpec])
        panel = Panel(loaded.get(JudgeSpec), recogniser, loaded.get(QualitySpec), adpo.distinguishability)
        aspects = loaded.get(CriticSpec, panel)
        self.scorer = scorer = SceneScorer(aspects, recogniser, adpo.aspects)
        return Scorers(scorer, scorer, {Source.SCORER: aspects.id}, {"scorer": aspects.id})

    def checkpoint_score(self, metrics: Mapping[str, float], first: Row) -> float:
        """Add the aspects, each in standard deviations of the starting model's scores."""
        return sum(metrics[aspect] / first[f"spread/{aspect}"] for aspect in self.config.adpo.aspects)

    def layout_with(self, panels: Mapping[str, list[str]], progress: str) -> ReportLayout:
        by_critic = ", by the critic" * bool(self.config.adpo.critic)
        titles: dict[str, str] = {aspect: title + by_critic for aspect, title in TITLES.items()}
        titles |= {FACE_IDENTITY: "Identity, by the face model", LIKENESS: "Likeness", DISTINCT: DISTINCT_TITLE}
        titles[PASSED] = "And no look-alikes"
        validated = {
            f"{DISTINCT_TITLE}, %": [f"eval.{name}" for name in SHARES],
            **{titles[aspect]: [f"eval.{aspect}"] for aspect in ASPECTS},
            "The face model's figures": [f"eval.{FACE_IDENTITY}", f"eval.{LIKENESS}"],
        }
        short_names = {"prompt_following": "prompt", "identity_consistency": "identity", "visual_quality": "quality"}
        short_names |= {FACE_IDENTITY: "by faces", DISTINCT: "distinct"}
        return ReportLayout(
            "task_characters.html", titles, short_names, {**validated, **panels}, dict.fromkeys(SHARES, 1), progress
        )
