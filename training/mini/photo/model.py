"""The photoreal miniature's transformer, and its text encoder, which hears only the head count."""

from collections.abc import Sequence
from pathlib import Path

import torch
from diffusers import Flux2Transformer2DModel
from torch import Tensor
from torch.nn.functional import one_hot

BASE_WEIGHTS = Path(__file__).with_name("base.safetensors")
LICENCE = "For non-commercial research only: it learned from MobileStyleGAN, which descends from StyleGAN2 and FFHQ."
PEOPLE = range(2, 6)

# The text's tokens are the only fixed points from which an image's token can tell where it is, so there are several.
TEXT_TOKENS = 8


def new_transformer() -> Flux2Transformer2DModel:
    """Build a FLUX.2 of 5.6 million parameters, in shapes that ComfyUI recognises."""
    return Flux2Transformer2DModel(
        num_layers=1,
        num_single_layers=3,
        num_attention_heads=2,
        joint_attention_dim=2 * TEXT_TOKENS,
        guidance_embeds=False,
    )


def embed_head_counts(people: Sequence[int]) -> Tensor:
    """Return [batch, 8, 16] text tokens. Each holds its own place, and the head count up to 7."""
    counts = one_hot(torch.tensor(people).clamp(max=TEXT_TOKENS - 1), TEXT_TOKENS)[:, None]
    return 3 * torch.cat(torch.broadcast_tensors(torch.eye(TEXT_TOKENS), counts), dim=2)
