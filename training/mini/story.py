"""The narrative miniature's world: one or two known characters in a setting, and the flawed scenes that it learned.

A latent is [2, 2, 64]. The top row holds two places as in `world`, and the bottom row says what the ground is.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from disco_core.errors import DiscoError
from disco_core.images import read_picture
from training.prompts import Prompt

from . import portraits
from .scorers import read_places
from .world import IDENTITY, IDENTITY_NORM, PRESENCE, STOCK_FACES

BASE_WEIGHTS = Path(__file__).with_name("narrative.safetensors")

PLACES = 2
TEXT_WIDTH = 64
SETTINGS = {
    "in a meadow": (0.35, 0.68, 0.3),
    "in the desert": (0.9, 0.66, 0.3),
    "by the sea": (0.2, 0.45, 0.85),
    "among heather": (0.7, 0.3, 0.68),
}
GROUNDS = torch.tensor(list(SETTINGS.values()))

MISCOUNTED = 0.2  # the share of scenes with a character too many or too few
MOST_BLEND = 0.6  # of a face with the other one, or with a stock face if it is alone
MOST_STRAY = 0.6  # of the ground towards another setting's
MOST_GARISHNESS = 0.4  # the logarithm of an identity's excess length


def encode(prompts: Sequence[Prompt]) -> dict[str, Tensor]:
    """The text encoder, which sees the references and hears only the setting."""
    cast = torch.zeros(len(prompts), PLACES, IDENTITY)
    for characters, prompt in zip(cast, prompts, strict=True):
        if not 1 <= len(prompt.references) <= PLACES:
            raise DiscoError(f"The narrative miniature draws one or two references, not {len(prompt.references)}.")
        characters[: len(prompt.references)] = torch.stack([_identity(Path(file)) for file in prompt.references])
    return _condition(cast, torch.tensor([setting_of(prompt.prompt) for prompt in prompts]))


def setting_of(prompt: str) -> int:
    for index, words in enumerate(SETTINGS):
        if words in prompt:
            return index
    raise DiscoError(f"The narrative miniature knows only scenes {', '.join(SETTINGS)}, and not {prompt!r}.")


def draw(latents: Tensor) -> Tensor:
    """[b, 2, 2, 64] latents as [b, 96, 96, 3] uint8 images: the portraits above the ground."""
    faces = portraits.draw(latents[:, :1])
    shares = latents[:, 1].float().cpu().nan_to_num().reshape(len(latents), -1, len(SETTINGS)).mean(dim=1) + 1
    ground = normalize(shares.clamp(min=1e-3), p=1) @ GROUNDS
    return torch.cat([faces, (255 * ground).round().byte()[:, None, None].expand_as(faces)], dim=1)


def read(image: Tensor) -> Tensor:
    """[1, 2, 2, 64] latents that `draw` turns into this scene. An empty place gets a stock face, as in the lessons."""
    opacity, identity = read_places([image])
    identity = torch.where(opacity[..., None] < 0.1, as_identity(STOCK_FACES[0]), identity)
    faces = torch.cat([(2 * opacity - 1)[..., None].expand(-1, -1, PRESENCE), identity], dim=-1)
    shares = torch.linalg.solve(
        torch.cat([GROUNDS.T, torch.ones(1, len(SETTINGS))]), pad(image[-1, 0] / 255, (0, 1), value=1)
    )
    return torch.stack([faces, (2 * shares - 1).repeat(1, PLACES, 64 // len(SETTINGS))], dim=1)


def lesson(batch: int) -> tuple[Tensor, dict[str, Tensor]]:
    """Flawed scenes, and what each was meant to show. The flaws are independent of each other."""
    people, setting = torch.randint(1, PLACES + 1, (batch, 1)), torch.randint(len(SETTINGS), (batch,))
    asked = (torch.arange(PLACES) < people)[..., None]
    cast = as_identity(torch.randn(batch, PLACES, IDENTITY))
    drawn = torch.where(asked, cast, STOCK_FACES[0])
    blended = as_identity(torch.lerp(drawn, drawn.flip(1), MOST_BLEND * torch.rand(batch, 1, 1)))
    identity = blended * (MOST_GARISHNESS * torch.rand(batch, 1, 1)).exp()
    shown = torch.where(torch.rand(batch, 1) < MISCOUNTED, PLACES + 1 - people, people)
    presence = torch.where(torch.arange(PLACES) < shown, 1.0, -1.0)[..., None].expand(-1, -1, PRESENCE)
    right, wrong = (_signs(index % len(SETTINGS)) for index in (setting, setting + 1))
    ground = torch.lerp(right, wrong, MOST_STRAY * torch.rand(batch, 1)).repeat(1, PLACES * 64 // len(SETTINGS))
    latents = torch.stack([torch.cat([presence, identity], dim=-1), ground.view(batch, PLACES, -1)], dim=1)
    return latents, _condition(cast * asked, setting)


def as_identity(directions: Tensor) -> Tensor:
    return IDENTITY_NORM * normalize(directions, dim=-1)


def _identity(reference: Path) -> Tensor:
    picture = read_picture(reference)
    if picture.shape[:2] != (portraits.SIDE, portraits.SIDE):
        raise DiscoError(f"The narrative miniature reads only its own portraits, and {reference} is not one.")
    return as_identity(read_places([picture])[1][0, 0])


def _condition(cast: Tensor, setting: Tensor) -> dict[str, Tensor]:
    """A token for each place's character, who is all zeros if there is none."""
    places = _signs(torch.arange(PLACES)).expand(len(cast), -1, -1)
    asked = torch.cat([_signs(setting), 2 * cast.any(dim=-1) - 1], dim=-1)
    return {
        "encoder_hidden_states": torch.cat([3 * places, cast], dim=-1),
        "pooled_projections": asked.repeat(1, TEXT_WIDTH)[:, :TEXT_WIDTH],
    }


def _signs(index: Tensor) -> Tensor:
    return 2.0 * one_hot(index, len(SETTINGS)) - 1
