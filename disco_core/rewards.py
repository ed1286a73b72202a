"""DisCo's reward, as arithmetic on the measurements of one group: several images made for the same prompt."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from .faces import Faces
from .similarity import pair_similarities, pooled

if TYPE_CHECKING:
    from torch import Tensor

Aggregation = Literal["max", "mean", "min"]
GroupTerm = Literal["leave-one-out", "nearest"]

GROUP_SHARPNESS = 5.0


@dataclass(frozen=True)
class RewardWeights:
    """The weight of each term in the reward. The defaults are the paper's."""

    intra: float = 0.5
    """Faces differ within the image."""
    group: float = 0.1
    """Faces differ from those in the group's other images."""
    count: float = 0.15
    """The image has as many faces as were asked for."""
    quality: float = 0.15
    """The image looks good and follows its prompt."""
    clothing_intra: float = 0.0
    """Clothes differ within the image."""
    clothing_group: float = 0.0
    """Clothes differ from those in the group's other images."""


def intra_reward(faces: Faces, aggregation: Aggregation = "max") -> float:
    """One minus the similarity of the image's face pairs; a neutral 0.5 when it has no pair."""
    if len(faces) < 2:
        return 0.5
    return 1 - float(getattr(np, aggregation)(pair_similarities(faces.embeddings)))


def group_rewards(group: Sequence[Faces], sharpness: float = GROUP_SHARPNESS) -> np.ndarray:
    """Above 0.5 for each image that lowers the group's mean similarity, and below for each that raises it."""
    embeddings, owners = pooled(group)
    sums = np.zeros((len(group), embeddings.shape[1]))
    np.add.at(sums, owners, embeddings)
    sizes = np.bincount(owners, minlength=len(group))
    with_all = _mean_similarity(sums.sum(axis=0), sizes.sum())
    without_each = _mean_similarity(sums.sum(axis=0) - sums, sizes.sum() - sizes)
    added = np.where(sizes.sum() - sizes < 2, 0, with_all - without_each)
    return (1 - np.tanh(sharpness * added / 2)) / 2  # sigmoid(-sharpness * added), which cannot overflow


def _mean_similarity(total: np.ndarray, size: np.ndarray | np.integer) -> np.ndarray:
    """The mean over all pairs of `size` unit vectors, from their sum alone."""
    return (np.square(total).sum(axis=-1) - size) / np.maximum(size * (size - 1), 1)


def nearest_rewards(group: Sequence[Faces]) -> np.ndarray:
    """One minus how alike an image's faces are to their nearest match in the other images; 0 with no face.

    The paper's term averages over all pairs, among which a repeated face all but vanishes. Here it stands out.
    The mean is over an image's faces, so that drawing more or fewer of them gains nothing.
    """
    embeddings, owners = pooled(group)
    nearest = np.where(owners[:, None] == owners, 0, embeddings @ embeddings.T).max(axis=1, initial=0)
    return np.bincount(owners, 1 - nearest, len(group)) / np.bincount(owners, minlength=len(group)).clip(min=1)


def count_reward(faces: Faces, people: int) -> float:
    return float(len(faces) == people)


def face_terms(
    images: "Sequence[Tensor] | Tensor",
    group: Sequence[Faces],
    people: Sequence[int],
    aggregation: Aggregation = "max",
    group_term: GroupTerm = "leave-one-out",
    discount_missing: bool = False,
    grain_penalty: float = 0,
    damage_penalty: float = 0,
) -> dict[str, np.ndarray]:
    """Return the intra, group and count terms of each uint8 image. The defaults give the paper's."""
    earned = _share_present(group, people) if discount_missing else np.ones(len(group))
    earned = earned * np.exp([-damage_penalty * int(faces.damaged.sum()) for faces in group])
    if grain_penalty:
        from .grain import grain  # loads torch, which the settings' help does not wait for

        earned = earned * [math.exp(-grain_penalty * grain(*each)) for each in zip(images, group, strict=True)]
    intra, across = _diversity(group, aggregation, group_term)
    return {
        "intra": earned * intra,
        "group": earned * across,
        "count": np.array(list(map(count_reward, group, people))),
    }


def clothing_terms(
    group: Sequence[Faces], people: Sequence[int], aggregation: Aggregation, group_term: GroupTerm
) -> dict[str, np.ndarray]:
    """Return the two diversity terms for embeddings of torsos.

    No count term guards torsos, so these are always scaled by the share that shows. Else it would pay to crop them out.
    """
    shown = _share_present(group, people) * [len(clothes) > 1 for clothes in group]
    intra, across = _diversity(group, aggregation, group_term)
    return {"clothing_intra": shown * intra, "clothing_group": shown * across}


def _share_present(group: Sequence[Faces], people: Sequence[int]) -> np.ndarray:
    return np.divide([len(faces) for faces in group], people).clip(max=1)


def _diversity(
    group: Sequence[Faces], aggregation: Aggregation, group_term: GroupTerm
) -> tuple[np.ndarray, np.ndarray]:
    intra = np.array([intra_reward(faces, aggregation) for faces in group])
    return intra, nearest_rewards(group) if group_term == "nearest" else group_rewards(group)


def total_reward(terms: Mapping[str, np.ndarray], weights: RewardWeights) -> np.ndarray:
    """The weighted sum, per image, of terms named as in RewardWeights. One that is left out adds nothing."""
    return np.sum([getattr(weights, name) * np.asarray(values) for name, values in terms.items()], axis=0)
