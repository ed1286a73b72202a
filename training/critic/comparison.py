"""Fits the critic's comparison of faces to the identity labels, before the LoRA is trained."""

from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor
from torch.nn.functional import logsigmoid
from tqdm import tqdm

from disco_core.critic.comparison import CUES, Comparison
from disco_core.critic.network import Critic
from disco_core.errors import DiscoError, DownloadFailed
from disco_core.faces.packs import find_pack, installed_packs
from training.common.labels import Label

from .loss import scenes_of

FACE_SIZE = 256  # at 128, SmolVLM's features hardly tell two people apart
LEAST_PAIRS = 20
RIDGE = 0.01  # keeps the weights finite when every pair is ranked rightly

Features = tuple[Tensor, Tensor]  # of a scene's references, and of its faces


def find_detector(face_pack: str, labels: Sequence[Label]) -> Path | None:
    """Return the pack's detector, or None for a critic that compares no faces. Only a detector of use is fetched."""
    if face_pack == "none" or not (pairs := len(_about_identity(labels))):
        return None
    if pairs < LEAST_PAIRS:
        print(f"The critic will compare no faces: that takes {LEAST_PAIRS} identity pairs, and there are {pairs}.")
        return None
    try:
        return find_pack(face_pack).detector
    except DownloadFailed as error:
        installed = "".join(f"--face-pack {name}, which is installed, or " for name in installed_packs())
        raise DiscoError(
            f"The critic needs a face detector to learn identity from {pairs:,} pairs. {error}\n"
            f"Otherwise pass {installed}--face-pack none, with which a small critic does not learn identity."
        ) from error


def fit_comparison(critic: Critic, labels: Sequence[Label]) -> dict[Label, list[float]]:
    """Return what the fitted comparison gives each identity label's two images. The ranks share the work."""
    if critic.face_features is None or (comparison := critic.adapter.comparison) is None:
        return {}
    state, labels = PartialState(), _about_identity(labels)
    share = -(-len(labels) // state.num_processes)
    own = tqdm(
        labels[share * state.process_index :][:share], "Comparing faces", disable=not state.is_main_process or None
    )
    found = gather_object([[critic.face_features(scene) for scene in scenes_of(label)] for label in own])
    pairs = [(pair[label.preferred], pair[1 - label.preferred]) for label, pair in zip(labels, found, strict=True)]
    pairs = [pair for pair in pairs if any(len(references) and len(faces) for references, faces in pair)]
    state.print(f"{len(pairs):,} of {len(labels):,} identity pairs have faces to compare.")
    if len(pairs) >= LEAST_PAIRS:
        _fit(comparison, pairs)
    else:
        state.print("That is too few to learn from, so the language model alone will judge identity.")
    return {label: [comparison(*scene) for scene in pair] for label, pair in zip(labels, found, strict=True)}


def _about_identity(labels: Sequence[Label]) -> list[Label]:
    return [label for label in labels if label.aspect == "identity_consistency"]


def _fit(comparison: Comparison, pairs: list[tuple[Features, Features]]) -> None:
    """A Bradley-Terry regression on the cues. Each pair has its preferred scene first."""
    comparison.centre.copy_(torch.cat([faces for pair in pairs for _, faces in pair]).mean(dim=0))
    cues = torch.stack([torch.stack([comparison.cues(*scene) for scene in pair]) for pair in pairs])
    weights = torch.zeros(len(CUES), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = RIDGE * weights.square().sum() - logsigmoid((cues[:, 0] - cues[:, 1]) @ weights).sum()
        total.backward()
        return total.detach()

    optimizer.step(loss)
    comparison.weights.copy_(weights.detach())
    comparison.bias.copy_(-(cues @ weights.detach()).mean())
