"""DisCo (Borse et al., arXiv:2510.01399): the right number of different people, learned from fresh groups."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from disco_core.clothing import ClothingEmbedder
from disco_core.errors import DiscoError
from disco_core.faces import FaceAnalyser, Faces
from disco_core.headcount import HeadCount
from disco_core.metrics import COUNT, GIS, METRIC_TITLES, UNIQUE
from disco_core.quality import QualityScorer
from disco_core.rewards import clothing_terms, face_terms
from disco_core.similarity import clusters, max_similarity
from disco_core.verdict import judge
from training.common.custom import CustomScorer
from training.common.estimates import face_estimates
from training.common.intervals import Estimate, clopper_pearson, student
from training.config.schema import Config, QualityConfig, RewardConfig
from training.memory.estimate import Workload
from training.objectives import Objective, Scores
from training.objectives.direct import Direct
from training.objectives.face_loss import FaceLoss
from training.objectives.grpo import Grpo
from training.objectives.sft import Sft
from training.output.checkpoint import Row, Source
from training.output.report import ReportLayout
from training.policies import Policy
from training.policies.adapter import Adapter
from training.prompts import Prompt
from training.scorers import ClothingSpec, CustomSpec, FaceSpec, QualitySpec, ScorerSpec
from training.trainer.curriculum import Curriculum
from training.trainer.groups import FreshGroups, GroupSource, Sampler
from training.trainer.learner import Learner

from .base import Scorers, Task

MOST_IMAGES_WITHOUT_A_FACE = 200  # in a row, over whole epochs
PASSED, DAMAGED = "passed", "with_damage"
TITLES = METRIC_TITLES | {PASSED: "Passed", DAMAGED: "With a damaged face"}
SHORT_NAMES = {COUNT: "count", UNIQUE: "UFA", GIS: "GIS", DAMAGED: "damaged"}

Measured = tuple[Faces, dict[str, float]]  # an image's faces, and its scores by name


@dataclass
class GroupScorer:
    """Measures a group's images, and gives them DisCo's reward."""

    faces: FaceAnalyser
    quality: QualityScorer | None
    config: RewardConfig
    clothing: ClothingEmbedder | None = None
    custom: Mapping[str, CustomScorer] = field(default_factory=dict)

    def __call__(self, images: Tensor, prompt: Prompt) -> Scores:
        config, group, people = self.config, self.faces(images), [prompt.people] * len(images)
        diversity = config.aggregation, config.group_term
        terms = face_terms(
            images, group, people, *diversity, config.discount_missing, config.grain_penalty, config.damage_penalty
        )
        if self.clothing:
            terms |= clothing_terms(list(map(self.clothing, images, group)), people, *diversity)
        if self.quality:
            terms["quality"] = self.quality.reward_scale * self.quality(images, [prompt.prompt] * len(images))
        terms |= {name: scorer(images, [prompt.prompt] * len(images), group) for name, scorer in self.custom.items()}
        weighted = {name: config.all_weights[name] * values for name, values in terms.items()}
        rewards = np.sum([*weighted.values()], axis=0)
        metrics = {"reward": rewards.mean(), "faces": fmean(map(len, group))}
        for name, values in terms.items():
            # Only differences within a group teach, so the weighted standard deviation is a term's real say.
            metrics |= {f"reward/{name}": values.mean(), f"spread/{name}": weighted[name].std()}
        return Scores(rewards, metrics, group, weighted["intra"] + weighted["group"])


@dataclass
class GroupEvalScorer:
    """Gives the paper's three metrics, the percent of images that pass and that are damaged, and the mean scores."""

    faces: FaceAnalyser
    quality: QualityScorer | None
    custom: Mapping[str, CustomScorer]

    def measure(self, images: Tensor, prompts: Sequence[Prompt]) -> list[Measured]:
        found, texts = self.faces(images), [prompt.prompt for prompt in prompts]
        scores = {"quality": self.quality(images, texts)} if self.quality else {}
        scores |= {f"reward/{name}": scorer(images, texts, found) for name, scorer in self.custom.items()}
        return [(faces, {name: float(each[at]) for name, each in scores.items()}) for at, faces in enumerate(found)]

    def summarise(self, measurements: Sequence[Measured], prompts: Sequence[Prompt]) -> dict[str, Estimate]:
        found, scores = zip(*measurements, strict=True)
        metrics = face_estimates(found, [prompt.people for prompt in prompts])
        verdicts = [judge(faces, HeadCount(prompt.people, "")) for faces, prompt in zip(found, prompts, strict=True)]
        metrics[PASSED] = clopper_pearson(sum(verdict.passed for verdict in verdicts), len(found))
        metrics[DAMAGED] = clopper_pearson(sum(bool(faces.damaged.any()) for faces in found), len(found))
        return metrics | {name: student(np.array([each[name] for each in scores])) for name in scores[0]}

    def caption(self, measurement: Measured, prompt: Prompt) -> dict[str, Any]:
        faces, _ = measurement
        duplicates = clusters(faces.embeddings, faces.thresholds.duplicate)
        return {
            "people": prompt.people,
            "faces": len(faces),
            "damaged": int(faces.damaged.sum()),
            "max_similarity": max_similarity(faces),
            "duplicates": [faces.boxes[same].round().tolist() for same in duplicates],
        }


class DiscoTask(Task):
    @property
    def scorer_specs(self) -> list[ScorerSpec]:
        specs = [FaceSpec(self.config.faces), self._clothing, *self._qualities, *self._custom]
        return list(dict.fromkeys(filter(None, specs)))

    @property
    def layout(self) -> ReportLayout:
        titles = TITLES | {"quality": f"Quality ({self.config.evaluation.quality})"}
        own, terms = {f"reward/{name}": name for name in self.config.reward.custom}, self.config.reward.all_weights
        panels = {
            "Validation, %": [f"eval.{name}" for name in TITLES],
            "Total reward": ["reward"],
            "Reward terms": [f"reward/{term}" for term in terms],
            "Weighted spread within a group": [f"spread/{term}" for term in terms],
            f"Validation {'scores' if own else 'quality'}": [f"eval.{name}" for name in ("quality", *own)],
            "KL from the base model": ["kl"],
            "Gradient norm": ["gradient_norm"],
        }
        digits = dict.fromkeys(titles, 1)
        return ReportLayout("task_disco.html", titles | own, SHORT_NAMES | own, panels, digits, progress="reward")

    def check(self, prompts: Sequence[Prompt]) -> None:
        weights = asdict(self.config.reward.weights)
        if not all(0 <= weight <= 1e6 for weight in weights.values()) or not any(
            self.config.reward.all_weights.values()
        ):
            raise DiscoError(f"Reward weights must be finite, not negative and not all 0, but are {weights}.")

    def load_scorers(self, device: torch.device) -> Scorers:
        loaded: dict[ScorerSpec | None, Any] = {spec: spec.load(device) for spec in self.scorer_specs}
        faces, clothing = loaded[FaceSpec(self.config.faces)], loaded.get(self._clothing)
        reward_quality, evaluation_quality = map(loaded.get, self._qualities)
        custom = {spec.name: loaded[spec] for spec in self._custom}
        return Scorers(
            GroupScorer(faces.analyse, reward_quality, self.config.reward, clothing, custom),
            GroupEvalScorer(faces.analyse, evaluation_quality, custom),
            {
                Source.FACE_EMBEDDER: faces.model["embedder"],
                **({Source.CLOTHING_MODEL: clothing.id} if clothing else {}),
            },
            {"faces": faces.description, "quality_model": self.config.evaluation.quality},
        )

    def objective(self, policy: Policy, adapter: Adapter) -> Objective:
        return Grpo(policy, adapter, self.config.grpo)

    def group_source(
        self, sampler: Sampler, prompts: Sequence[Prompt], learner: Learner, digests: dict[str, str]
    ) -> GroupSource:
        return FreshGroups(sampler, Curriculum(prompts, self.config.prompts))

    def checkpoint_score(self, metrics: Mapping[str, float], first: Row) -> float:
        """Add the three metrics, less the percents of quality lost and of images newly damaged.

        GIS past 100 is extra faces, so it costs. More damage than chance explains rules a checkpoint out.
        A user's own rewards add their weighted means, in percent.
        """
        damaged = first["eval"].get(DAMAGED, 100), metrics.get(DAMAGED, 0)  # the first release measured none
        if (harm := max(damaged[1] - damaged[0], 0)) > 2 * self._standard_error(*damaged):
            return -math.inf
        quality, was = metrics.get("quality", 0), first["eval"].get("quality", 0)
        lost = 100 * max(was - quality, 0) / max(abs(was), 1)
        own = sum(100 * each.weight * metrics[f"reward/{name}"] for name, each in self.config.reward.custom.items())
        return metrics[COUNT] + metrics[UNIQUE] - abs(100 - metrics[GIS]) - lost - harm + own

    def checkpoint_error(self, metrics: Mapping[str, float]) -> float:
        return self._standard_error(metrics[COUNT], metrics[UNIQUE])

    def check_progress(self, history: Sequence[Row]) -> str | None:
        """Without faces, only the quality term has anything to say."""
        weights, sampling = asdict(self.config.reward.weights), self.config.sampling
        faceless = len(list(takewhile(lambda row: row.get("faces") == 0, reversed(history))))
        images = faceless * sampling.groups * sampling.group_size
        if not images or not any(weight for term, weight in weights.items() if term != "quality"):
            return None
        problem = (
            f"No face was found in the last {images:,} training images, so the run learns nothing about faces. "
            f"Look at the images in {self.config.folder / 'samples'}, and check the prompts and --faces.pack."
        )
        if images >= MOST_IMAGES_WITHOUT_A_FACE:
            raise DiscoError(f"{problem} A run with other ones needs another --output.")
        return problem

    def _standard_error(self, *percents: float) -> float:
        """Of a sum or difference of these shares of a validation's images."""
        return math.sqrt(sum(each * (100 - each) for each in percents) / self.config.evaluation.validation_pictures)

    @property
    def _clothing(self) -> ClothingSpec | None:
        reward = self.config.reward
        is_weighted = reward.weights.clothing_intra or reward.weights.clothing_group
        return ClothingSpec(reward.clothing_model) if is_weighted else None

    @property
    def _custom(self) -> list[CustomSpec]:
        size, patience = self.config.sampling.size, self.config.quality.patience_seconds
        return [CustomSpec(name, each, size, patience) for name, each in self.config.reward.custom.items()]

    @property
    def _qualities(self) -> list[QualitySpec | None]:
        """The reward's and the evaluation's, which are equal where one loaded model can serve both."""
        reward, evaluation = self.config.quality, self.config.evaluation
        is_shared = evaluation.quality == reward.model and evaluation.quality_folder in (None, reward.folder)
        both = reward, reward if is_shared else QualityConfig(evaluation.quality, evaluation.quality_folder)
        return [QualitySpec(each) if each.model else None for each in both]


class DirectTask(DiscoTask):
    """Has DisCo's groups and reward, and follows the gradient of its face terms."""

    def objective(self, policy: Policy, adapter: Adapter) -> Objective:
        config = self.config
        loss = FaceLoss(config.faces.pack, policy.device, config.reward.weights, config.direct.damage_weight)
        return Direct(policy, adapter, config.direct, loss)

    def workload(self, config: Config, policy: Policy, adapter: Adapter) -> Workload:
        return super().workload(config, policy, adapter)._replace(trains_through_decoder=True)


class SftTask(DiscoTask):
    """The paper's baseline, which has DisCo's groups and reward, and imitates each group's best image."""

    def objective(self, policy: Policy, adapter: Adapter) -> Objective:
        return Sft(policy)
