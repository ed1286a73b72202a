"""Qwen2-VL's layers, run with the positions that HPSv3 learnt. Stock Qwen2-VL differs in two ways, both silent:

- HPSv3's decoder counts positions 0, 1, 2, ... straight through the image, where the stock one counts rows and
  columns. With all three rotary axes equal, that decoder is the plain Qwen2 one.
- The makers cast their whole model to bfloat16, which also rounds the rotary frequencies.
"""

import math
from itertools import accumulate

import numpy as np
import torch
from PIL import Image
from torch import nn
from transformers import PreTrainedModel

from .network import normalise

PATCH = 14
MERGE = 2  # a token is a square of 2×2 patches
TOKEN_SIDE = PATCH * MERGE
PIXELS = 256 * TOKEN_SIDE**2
VISION_THETA = 10_000.0


def token_grid(height: int, width: int) -> tuple[int, int]:
    """The rows and columns of tokens that an image becomes: about 256, in about its own proportions."""
    rows, columns = (max(1, round(side / TOKEN_SIDE)) for side in (height, width))
    area = rows * columns * TOKEN_SIDE**2
    # The order of these operations is the makers': rounding errors decide whether some squares get 15 rows or 16.
    if area > PIXELS:
        shrink = math.sqrt(height * width / PIXELS)
        rows, columns = (math.floor(side / shrink / TOKEN_SIDE) for side in (height, width))
    elif area < PIXELS:
        grow = math.sqrt(PIXELS / (height * width))
        rows, columns = (math.ceil(side * grow / TOKEN_SIDE) for side in (height, width))
    return rows, columns


def resize(picture: torch.Tensor) -> torch.Tensor:
    """With Pillow, as the makers do: torch's bicubic filter rounds differently."""
    rows, columns = token_grid(picture.shape[0], picture.shape[1])
    size = (columns * TOKEN_SIDE, rows * TOKEN_SIDE)
    return torch.from_numpy(np.array(Image.fromarray(picture.cpu().numpy()).resize(size, Image.Resampling.BICUBIC)))


def embed_pictures(visual: PreTrainedModel, pictures: list[torch.Tensor]) -> list[torch.Tensor]:
    """The tokens [N, width] of each resized image."""
    kernel = visual.patch_embed.proj.weight
    patches = [_patches(picture.to(kernel.device)).to(kernel.dtype) for picture in pictures]
    places = torch.cat([_patch_places(picture) for picture in pictures])
    head_width = visual.config.embed_dim // visual.config.num_heads
    angles = (places[..., None] * _frequencies(head_width // 4, VISION_THETA)).flatten(1)
    # The makers' vision tower also rounds the angles, and their sines, to the weights' precision.
    cos, sin = _rotation(angles.to(kernel))
    rotation = (cos.float(), sin.float())
    bounds = torch.tensor([0, *accumulate(map(len, patches))], dtype=torch.int32)  # on the CPU, where blocks read it

    hidden = nn.functional.linear(torch.cat(patches), kernel.flatten(1))  # equals their 3-D convolution, and is quicker
    for block in visual.blocks:
        hidden = block(hidden, cu_seqlens=bounds, position_embeddings=rotation)
    return list(visual.merger(hidden).split([len(each) // MERGE**2 for each in patches]))


def last_states(decoder: PreTrainedModel, sequences: list[torch.Tensor], theta: float) -> torch.Tensor:
    """The decoder's output [B, width] at the last token of each sequence of embeddings."""
    hidden = nn.utils.rnn.pad_sequence(sequences, batch_first=True)
    head_width = decoder.config.hidden_size // decoder.config.num_attention_heads
    angles = torch.arange(hidden.shape[1])[None, :, None] * _frequencies(head_width // 2, theta)
    rotation = tuple(part.to(hidden) for part in _rotation(angles))
    rows, ends = torch.tensor([(row, len(each) - 1) for row, each in enumerate(sequences)], device=hidden.device).T

    for layer in decoder.layers:
        # Causal attention never looks at the padding on its right, so it needs no mask and gets the fastest kernel.
        attended = layer.self_attn(layer.input_layernorm(hidden), position_embeddings=rotation, attention_mask=None)
        hidden = hidden + attended[0]
        if layer is decoder.layers[-1]:
            hidden = hidden[rows, ends]  # nothing reads the other tokens again
        hidden = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
    return decoder.norm(hidden)


def _patches(picture: torch.Tensor) -> torch.Tensor:
    """[N, channel × frame × PATCH × PATCH]. The tower takes video, so an image is two equal frames."""
    patches = _in_token_order(normalise(picture / 255), PATCH)
    return patches[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1)


def _patch_places(picture: torch.Tensor) -> torch.Tensor:
    """The row and column [N, 2] of each patch."""
    rows, columns = picture.shape[0] // PATCH, picture.shape[1] // PATCH
    places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns))
    return _in_token_order(places.view(rows, columns, 2), 1).flatten(1)


def _in_token_order(grid: torch.Tensor, side: int) -> torch.Tensor:
    """Cut [H,W,C] into squares [N, C, side, side], with the four squares of each token next to each other."""
    tokens = grid.unflatten(1, (-1, MERGE, side)).unflatten(0, (-1, MERGE, side))
    return tokens.permute(0, 3, 1, 4, 6, 2, 5).flatten(0, 3)


def _frequencies(count: int, theta: float) -> torch.Tensor:
    return (1 / theta ** (torch.arange(count) / count)).bfloat16().float()


def _rotation(angles: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    both_halves = torch.cat([angles, angles], dim=-1)
    return both_halves.cos(), both_halves.sin()
