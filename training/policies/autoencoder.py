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
VIDEO_COPIES = 24
TILE = 512  # pixels a side. Smaller images are never tiled, so tiling leaves training at 512 px as it is.


def packed(latents: Tensor) -> Tensor:
    return pixel_unshuffle(latents, PATCH)


def unpacked(grid: Tensor) -> Tensor:
    """From [batch, rows, columns, channels] to the VAE's layout."""
    return pixel_shuffle(grid.permute(0, 3, 1, 2), PATCH).contiguous()


def pixels_per_token(vae: Any) -> int:
    return PATCH * (vae.spatial_compression_ratio if _is_for_video(vae) else 2 ** (len(vae.decoder.up_blocks) - 1))


def decoding_bytes_per_pixel(vae: Any) -> int:
    """The last block holds a few copies of its input. A video VAE also keeps each layer's, for the next frame."""
    if _is_for_video(vae):
        return VIDEO_COPIES * vae.decoder.conv_out.in_channels * vae.dtype.itemsize
    return 6 * vae.config.block_out_channels[:2][-1] * vae.dtype.itemsize


def decoding_flops_per_pixel(vae: Any) -> float:
    """Count a decoding at a tile's size. The VAE is on the meta device."""
    side, channels = TILE * PATCH // pixels_per_token(vae), vae.decoder.conv_in.in_channels
    with FlopCounterMode(display=False) as counter:
        _decode(vae, torch.empty(1, channels, side, side, device="meta", dtype=vae.dtype), tiled=False)
    return counter.get_total_flops() / TILE**2


def vae_decoder(
    vae: Any, tiled: bool | None = False, unscaled: Callable[[Tensor], Tensor] | None = None
) -> Callable[[Tensor], Tensor]:
    """`unscaled` brings a grid to the VAE's own scale. By default, the VAE's config says how."""
    vae.requires_grad_(False)
    if _is_for_video(vae):
        vae.tile_sample_min_height = vae.tile_sample_min_width = TILE
        vae.tile_sample_stride_height = vae.tile_sample_stride_width = TILE * 3 // 4
    else:
        vae.tile_sample_min_size, vae.tile_latent_min_size = TILE, TILE * PATCH // pixels_per_token(vae)

    def decoder(grid: Tensor) -> Tensor:
        in_tiles = bool(tiled) and max(grid.shape[1:3]) * pixels_per_token(vae) > TILE
        latents = unpacked(unscaled(grid) if unscaled else _unscaled(vae, grid)).to(vae.dtype)
        # One image fills a GPU, so a batch would cost memory and save no time.
        pixels = torch.cat([_decode(vae, each, in_tiles) for each in latents.split(1)])
        pixels = (pixels.float() / 2 + 0.5).nan_to_num().clamp(0, 1).permute(0, 2, 3, 1)
        # What is transparent is shown over white, so that no reward can be earned where nobody sees it.
        return 1 - (1 - pixels[..., :3]) * pixels[..., 3:] if pixels.shape[-1] == 4 else pixels

    return decoder


def _is_for_video(vae: Any) -> bool:
    """Qwen Image's VAEs descend from a video model's, and take an image as one frame."""
    return "z_dim" in vae.config


def _unscaled(vae: Any, grid: Tensor) -> Tensor:
    if not _is_for_video(vae):
        return grid / vae.config.scaling_factor + vae.config.shift_factor
    mean, std = grid.new_tensor([vae.config.latents_mean, vae.config.latents_std]).repeat_interleave(PATCH**2, dim=1)
    return grid * std + mean


def _decode(vae: Any, latents: Tensor, tiled: bool) -> Tensor:
    decode = vae.tiled_decode if tiled else vae.decode
    return decode(latents[:, :, None]).sample[:, :, 0] if _is_for_video(vae) else decode(latents).sample
