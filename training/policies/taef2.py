"""TAEF2, Ollin Boer Bohan's tiny autoencoder for FLUX.2's latents (github.com/madebyollin/taesd, MIT).

diffusers' AutoencoderTiny lacks its normalised branches, so the two networks are run here straight from their weights.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import torch
from filelock import FileLock
from torch import Tensor
from torch.nn import functional as F

from disco_core.download import download
from disco_core.errors import DiscoError
from disco_core.files import file_sha256

from .autoencoder import packed, unpacked

Half = Literal["encoder", "decoder"]

PIXELS_PER_TOKEN = 16
SOURCE = "https://raw.githubusercontent.com/madebyollin/taesd/5cccb12dc72074a4be35680c3b108548a7c69978"
SHA256 = {
    "encoder": "10a4e1021e89d7551eaf161352da8dbd0b1aa83872ae28b150c1df1ce2f147b6",
    "decoder": "0a44a31e1ae59eb9dbf9359d24942fd3ef5928162c1800d97a28c61d51be0ab5",
}
_LATENT_LIMIT = 3
_NORM_GROUPS = 4


def find_taef2(half: Half, given: Path | None) -> Path:
    """Return the checked file. `given` is the decoder or its folder; without it, the file is downloaded once."""
    name = f"taef2_{half}.pth"
    if given is None:
        file = Path(torch.hub.get_dir(), "checkpoints", name)
    elif given.is_dir() or not given.suffix:
        file = given / name
    else:
        file = given if half == "decoder" else given.with_name(name)
    remedy = f"Get {SOURCE}/{name} and save it as {file}."
    if given is None and not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(file.with_suffix(".lock")):  # ranks start together
                if not file.exists():
                    download(f"{SOURCE}/{name}", file, SHA256[half])
        except DiscoError as error:
            raise DiscoError(f"TAEF2's {half} could not be downloaded. {remedy}\n{error}") from error
    if not file.is_file():
        raise DiscoError(f"TAEF2's {half} is missing. {remedy}")
    if file_sha256(file) != SHA256[half]:
        raise DiscoError(f"{file} is damaged, or is not TAEF2's {half}. {remedy}")
    return file


def read_taef2(half: Half, given: Path | None, device: torch.device) -> dict[str, Tensor]:
    weights = torch.load(find_taef2(half, given), map_location="cpu", weights_only=True)
    return {name: weight.float().to(device) for name, weight in weights.items()}


def encode(weights: Mapping[str, Tensor], picture: Tensor) -> Tensor:
    """Turn a [3, height, width] image of floats from 0 to 1 into a [rows, columns, 128] grid of tokens."""
    return packed(encode_maps(weights, picture[None]))[0].permute(1, 2, 0)


def encode_maps(weights: Mapping[str, Tensor], pictures: Tensor) -> Tensor:
    """Turn [batch, 3, height, width] images into [batch, 32, height / 8, width / 8] latents."""
    maps = _convolve(weights, "0", pictures.contiguous(memory_format=torch.channels_last))
    for layer in map(str, range(1, 14)):
        is_block = f"{layer}.weight" not in weights
        maps = _block(weights, layer, maps) if is_block else _convolve(weights, layer, maps, stride=2)
    return _convolve(weights, "14", maps)


def decode(weights: Mapping[str, Tensor], grids: Tensor) -> Tensor:
    """Turn [batch, rows, columns, 128] tokens into [batch, height, width, 3] uint8 images."""
    return (pixels(weights, grids) * 255).round().byte()


def pixels(weights: Mapping[str, Tensor], grids: Tensor) -> Tensor:
    """Do as `decode`, but give floats from 0 to 1."""
    # One at a time, which fits a CPU's cache, and keeps an image the same whatever batch it is in.
    images = torch.cat([decode_maps(weights, latents) for latents in unpacked(grids.float()).split(1)])
    return images.nan_to_num().clamp(0, 1).permute(0, 2, 3, 1)


def decode_maps(weights: Mapping[str, Tensor], latents: Tensor) -> Tensor:
    """Undo `encode_maps`."""
    limited = _LATENT_LIMIT * (latents / _LATENT_LIMIT).tanh()
    maps = _convolve(weights, "1", limited.contiguous(memory_format=torch.channels_last)).relu_()
    for layer in map(str, range(3, 20)):
        if f"{layer}.weight" in weights:
            maps = _convolve(weights, layer, maps)
        elif f"{layer}.conv.0.weight" in weights:
            maps = _block(weights, layer, maps)
        else:
            maps = F.interpolate(maps, scale_factor=2)
    return maps


def _block(weights: Mapping[str, Tensor], name: str, maps: Tensor) -> Tensor:
    """Run a residual block. The coarsest ones first add a normalised branch, which sees the whole image."""
    if f"{name}.pool.0.weight" in weights:
        wide = _convolve(weights, f"{name}.pool.0", maps)
        wide = F.group_norm(wide, _NORM_GROUPS, weights[f"{name}.pool.1.weight"], weights[f"{name}.pool.1.bias"])
        maps = maps + _convolve(weights, f"{name}.pool.3", wide.relu_())
    inner = _convolve(weights, f"{name}.conv.0", maps).relu_()
    inner = _convolve(weights, f"{name}.conv.2", inner).relu_()
    return _convolve(weights, f"{name}.conv.4", inner).add_(maps).relu_()


def _convolve(weights: Mapping[str, Tensor], name: str, maps: Tensor, stride: int = 1) -> Tensor:
    kernel = weights[f"{name}.weight"]
    return F.conv2d(maps, kernel, weights.get(f"{name}.bias"), stride, padding=kernel.shape[-1] // 2)
