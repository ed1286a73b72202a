"""Teach the photoreal miniature its flaws, by flow matching on flawed group photographs.

It first learns from all scenes, and is then fine-tuned on those with clones. Without that second stage, so small a
model blends the stock faces with the strangers, and seldom copies a face.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import trange

from disco_core.faces import FaceAnalyser
from training.objectives.denoising import Denoising, denoising_error
from training.policies import Policy, taef2
from training.policies.latent import TEXT

from . import scenes
from .model import PEOPLE, embed_head_counts
from .muon import Muon

STEPS = 5000
_FINE_TUNING_SHARE = 0.4  # further steps, for each step of the first stage
_PEAK_RATE = 2e-3
_WARMUP_STEPS = 50
_DECAY_SHARE = 0.6  # of the steps, over which the rate falls to 0
_SHIFT = 3  # leans the noise levels towards those at which places and identities are settled
_SCENE_BATCH, _CROP_BATCH = 32, 64
_CROP_EVERY = 5  # steps
_SCENES_PER_STEP, _STRANGERS_PER_STEP = 1.4, 0.5


class Dataset(NamedTuple):
    """Latents, and the head count that each was meant to show."""

    latents: Tensor
    people: Tensor

    def batch(self, size: int) -> Denoising:
        chosen, share = torch.randint(len(self.latents), (size,)), (torch.arange(size) + torch.rand(size)) / size
        clean, text = self.latents[chosen], embed_head_counts(self.people[chosen].tolist())
        sigma = _SHIFT * share / (1 + (_SHIFT - 1) * share)
        return Denoising(clean, torch.randn_like(clean), sigma, {TEXT: text, "references": [[]]})


class Datasets(NamedTuple):
    groups: Dataset
    with_clones: Dataset  # a part of the groups
    crops: Dataset


def make_datasets(steps: int, encoder: Mapping[str, Tensor], find_faces: FaceAnalyser) -> Datasets:
    """Compose and encode whole scenes, and from each a crop of one face, which is asked for as one person."""
    cast = scenes.draw_cast(max(round(_STRANGERS_PER_STEP * steps), scenes.STOCK_FACES), find_faces)
    people, latents, cloned, crops = [], [], [], []
    for index in trange(round(_SCENES_PER_STEP * steps), desc="Encoding scenes", disable=None):
        people.append(PEOPLE[index % len(PEOPLE)])
        scene = scenes.flawed_scene(cast, people[-1])
        latents.append(taef2.encode(encoder, scene.image))
        cloned.append(scene.has_clones)
        crops.append(taef2.encode(encoder, scenes.repair_crop(scene.image, scene.places)))
    groups = Dataset(torch.stack(latents), torch.tensor(people))
    with_clones = Dataset(groups.latents[cloned], groups.people[cloned])
    return Datasets(groups, with_clones, Dataset(torch.stack(crops), torch.ones(len(crops)).long()))


def pretrain(policy: Policy, datasets: Datasets, steps: int) -> None:
    """Train the policy's new transformer in place, through both stages."""
    for name, weight in policy.transformer.named_parameters():
        if name.startswith(("proj_out", "norm_out")) or "modulation" in name:  # each block starts as the identity
            torch.nn.init.zeros_(weight)
    _train(policy, datasets.groups, datasets.crops, steps)
    _train(policy, datasets.with_clones, datasets.crops, round(_FINE_TUNING_SHARE * steps))


def _train(policy: Policy, groups: Dataset, crops: Dataset, steps: int) -> None:
    """Run one stage, with Muon on the blocks' matrices and AdamW on the rest."""
    weights = dict(policy.transformer.named_parameters())
    matrices = {name: weight for name, weight in weights.items() if "blocks" in name and weight.ndim == 2}
    others = [weight for name, weight in weights.items() if name not in matrices]
    optimizers = [
        Muon(matrices.values(), _PEAK_RATE, weight_decay=0.02),
        torch.optim.AdamW(others, _PEAK_RATE, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    for step in trange(steps, desc="Training", disable=None):
        batch = groups.batch(_SCENE_BATCH) if step % _CROP_EVERY else crops.batch(_CROP_BATCH)
        denoising_error(policy, batch).mean().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        for optimizer in optimizers:
            share = min((step + 1) / _WARMUP_STEPS, 1, (1 - step / steps) / _DECAY_SHARE)
            optimizer.param_groups[0]["lr"] = share * _PEAK_RATE
            optimizer.step()
            optimizer.zero_grad()
