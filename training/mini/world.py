"""What the miniature's latents mean, and the flawed images that it learned from.

A latent is [3, 3, 64]: nine places, each with 4 channels for whether a face is there and 60 for who it is.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from training.prompts import Prompt

BASE_WEIGHTS = Path(__file__).with_name("base.safetensors")

GRID = 3
PLACES = GRID * GRID
PRESENCE = 4
IDENTITY = 60
IDENTITY_NORM = IDENTITY**0.5
TEXT_WIDTH = 16

MISCOUNTED = 0.36  # the share of images that are off by one person
CLONED = 0.7  # the share of faces that are a stock face
STOCK_FACES = torch.randn(6, IDENTITY, generator=torch.Generator().manual_seed(7))
CLONE_VARIATION = 0.3


def encode(prompts: Sequence[Prompt]) -> dict[str, Tensor]:
    """The miniature's text encoder, which hears only the head count."""
    return _condition(torch.tensor([prompt.people for prompt in prompts]))


def lesson(batch: int) -> tuple[Tensor, dict[str, Tensor]]:
    """Flawed images, and what each was meant to show."""
    people = torch.randint(2, 8, (batch,))
    return flawed_latents(people), _condition(people)


def _condition(people: Tensor) -> dict[str, Tensor]:
    code = torch.where(torch.arange(TEXT_WIDTH) < people[:, None], 1.0, -1.0)
    return {"encoder_hidden_states": code[:, None], "pooled_projections": code}


def flawed_latents(people: Tensor) -> Tensor:
    """Training data for images asked to show `people`. Places fill in order, or so small a model cannot count."""
    batch = len(people)
    shown = people + (torch.rand(batch) < MISCOUNTED) * (2 * torch.randint(2, (batch,)) - 1)
    presence = torch.where(torch.arange(PLACES) < shown[:, None], 1.0, -1.0)[..., None].expand(-1, -1, PRESENCE)
    strangers = torch.randn(batch, PLACES, IDENTITY)
    clones = STOCK_FACES[torch.randint(len(STOCK_FACES), (batch, PLACES))] + CLONE_VARIATION * strangers
    identity = torch.where(torch.rand(batch, PLACES, 1) < CLONED, clones, strangers)
    return torch.cat([presence, IDENTITY_NORM * normalize(identity, dim=-1)], dim=-1).unflatten(1, (GRID, GRID))
