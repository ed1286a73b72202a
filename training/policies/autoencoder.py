"""Between images and a VAE's latents. A token holds a 2 × 2 patch of those."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pixel_shuffle, pixel_unshuffle
from torch.utils.flop_counter import FlopCounterMode

PATCH = 2
FLUX_VAE_BLOCKS = {
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "block_out_channels": [128, 256, 512, 512],
    "layers_per_block": 2,
}
FLUX_VAE = FLUX_VAE_BLOCKS | {"latent_channels": 16, "shift_factor": 0.1159, "use_post_quant_conv": False}
TILE = 512  # pixels a side. Smaller images are never tiled, so tiling leaves training at 512 px as it is.


def packed(latents: Tensor) -> Tensor:
    return pixel_unshuffle(latents, PATCH)


def unpacked(grid: Tensor) -> Tensor:
    """From [batch, rows, columns, channels] to the VAE's layout."""
    return pixel_shuffle(grid.permute(0, 3, 1, 2), PATCH).contiguous()


def pixels_per_token(vae: Any) -> int:
    return PATCH * 2 ** (len(vae.config.block_out_channels) - 1)


def decoding_bytes_per_pixel(vae: Any) -> int:
    """The last block holds a few copies of its input, which has the second level's channels at full size."""
    return 6 * vae.config.block_out_channels[:2][-1] * vae.dtype.itemsize


def decoding_flops_per_pixel(vae: Any) -> float:
    """Count a decoding at a tile's size. The VAE is on the meta device."""
    side = TILE * PATCH // pixels_per_token(vae)
    with FlopCounterMode(display=False) as counter:
        vae.decode(torch.empty(1, vae.config.latent_channels, side, side, device="meta", dtype=vae.dtype))
    return counter.get_total_flops() / TILE**2


def vae_decoder(
    vae: Any, tiled: bool | None = False, unscaled: Callable[[Tensor], Tensor] | None = None
) -> Callable[[Tensor], Tensor]:
    """`unscaled` brings a grid to the VAE's own scale. By default, with the two factors in its config."""
    vae.requires_grad_(False)
    vae.tile_sample_min_size, vae.tile_latent_min_size = TILE, TILE * PATCH // pixels_per_token(vae)

    def decoder(grid: Tensor) -> Tensor:
        grid = unscaled(grid) if unscaled else grid / vae.config.scaling_factor + vae.config.shift_factor
        decode = vae.tiled_decode if tiled and max(grid.shape[1:3]) * pixels_per_token(vae) > TILE else vae.decode
        # One image fills a GPU, so a batch would cost memory and save no time.
        pixels = torch.cat([decode(latents).sample for latents in unpacked(grid).to(vae.dtype).split(1)])
        return (pixels.float() / 2 + 0.5).nan_to_num().clamp(0, 1).permute(0, 2, 3, 1)

    return decoder
