"""Turning files and tensors into the one kind of image that models read: [H, W, 3] uint8 RGB."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from torch import Tensor

from .errors import DiscoError
from .workers import in_parallel

MAX_PIXELS = 8192 * 8192
PICTURE_SUFFIXES = (
    *(".avif", ".bmp", ".dib", ".gif", ".png", ".apng", ".tif", ".tiff", ".webp"),
    *(".jpg", ".jpeg", ".jfif", ".jif", ".jpe", ".pjpeg", ".mpo"),
)
_RAW_SUFFIXES = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw")
# Images too, so whoever lists a folder must report them rather than pass over them.
UNREADABLE_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".jxl", ".jp2", ".exr", ".hdr", ".psd", ".tga", ".pgm", ".ppm", ".qoi"),
    *_RAW_SUFFIXES,
)

_FORMATS = ("BMP", "DIB", "GIF", "JPEG", "PNG", "TIFF", "WEBP", "AVIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Overshoot from a decoder or a resize is clipped, but beyond this the values are on another scale.
_FLOAT_RANGE = (-0.5, 2.0)
_CPU_BAND_VALUES = 1 << 18  # so that the work stays in the cache and needs no fresh memory


def to_rgb8(image: Tensor) -> Tensor:
    """[H, W] or [H, W, 1 to 4], uint8 or floats from 0 to 1, as [H, W, 3] uint8 on the same device.

    Transparent parts become white, so that a face which nobody can see is not counted.
    """
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or image.shape[2] > 4 or image.numel() == 0:
        raise DiscoError(f"A picture must be [height, width, 1 to 4 channels], but this one is {list(image.shape)}.")
    _check_size(image.shape[1], image.shape[0], "The picture")
    if image.is_floating_point():
        # On a worker, which has one thread, so that a busy core does not stall each of its many small steps.
        (image,) = (in_parallel if image.is_cpu else map)(_quantise, [image.detach()])
    elif image.dtype != torch.uint8:
        raise DiscoError(f"A picture must be uint8, or floats from 0 to 1, but this one is {image.dtype}.")
    if image.shape[2] in (2, 4):
        image = (255 - (255 - image[..., :-1]) * (image[..., -1:] / 255)).round_().byte()
    return image.expand(-1, -1, 3).contiguous()


def as_pil(image: Tensor, longest_side: int | None = None) -> Image.Image:
    """Shrunk if it is larger than `longest_side`."""
    picture = Image.fromarray(to_rgb8(image).cpu().numpy())
    if longest_side:
        picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    return picture


def read_picture(source: Path | BinaryIO) -> Tensor:
    """An image file as a viewer shows it, as [H, W, 3] uint8. An animation gives its first frame."""
    name = str(source if isinstance(source, Path) else getattr(source, "name", "the picture"))
    try:
        if name.lower().endswith(_RAW_SUFFIXES):  # most are TIFFs, of which Pillow would give the thumbnail
            raise UnidentifiedImageError
        with Image.open(source, formats=_FORMATS) as opened:
            _check_size(*opened.size, "it")
            return to_rgb8(torch.from_numpy(_decode(_upright(opened))))
    except UnidentifiedImageError:
        raise DiscoError(
            f"Cannot read {name}: it is not a picture of a kind that DisCo reads. Save it as PNG or JPEG."
        ) from None
    except Exception as error:  # on a damaged file, each of Pillow's decoders raises its own kind
        raise DiscoError(f"Cannot read {name}: {error}") from error


def _upright(picture: Image.Image) -> Image.Image:
    """ImageOps.exif_transpose also writes the EXIF anew, which fails on the odd tags that cameras leave."""
    picture.load()  # a TIFF turns itself as it loads
    with suppress(SyntaxError):  # EXIF that is not EXIF, which viewers ignore
        if (turn := _UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
            return picture.transpose(turn)
    return picture


def _decode(picture: Image.Image) -> np.ndarray:
    if picture.mode.startswith("I"):  # 16-bit grey, which Pillow's own conversion would clip to white
        return np.array(picture, np.float32) / 65535
    if picture.mode == "F":
        return np.array(picture)
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    return np.array(_in_srgb(picture if picture.mode in ("CMYK", mode) else picture.convert(mode), mode))


def _in_srgb(picture: Image.Image, mode: str) -> Image.Image:
    """Like viewers, this ignores a colour profile that is damaged, or is for another kind of image."""
    if embedded := picture.info.get("icc_profile"):
        with suppress(OSError, ImageCms.PyCMSError):
            profile = ImageCms.ImageCmsProfile(BytesIO(embedded))
            if not ImageCms.getProfileDescription(profile).startswith("sRGB IEC"):
                return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), picture.mode, mode).apply(
                    picture
                )
    return picture if picture.mode == mode else picture.convert(mode)


def _quantise(image: Tensor) -> Tensor:
    result, extremes = torch.empty_like(image, dtype=torch.uint8, memory_format=torch.contiguous_format), []
    rows = max(_CPU_BAND_VALUES // image[0].numel(), 1) if image.is_cpu else len(image)
    for band, target in zip(image.split(rows), result.split(rows), strict=True):
        extremes += [band.amin(), band.amax()]
        target.copy_((band.float() * 255).round_().clamp_(0, 255).short())  # straight to bytes is not vectorised
    least, most = torch.stack(torch.stack(extremes).aminmax()).tolist()
    if not np.isfinite([least, most]).all():
        raise DiscoError("The picture holds NaN or infinite values; the model that made it has probably overflowed.")
    if least < _FLOAT_RANGE[0] or most > _FLOAT_RANGE[1]:
        raise DiscoError(f"A float picture must run from 0 to 1, but this one runs from {least:.3g} to {most:.3g}.")
    return result


def _check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise DiscoError(f"{name} is {width} × {height}, which is over the limit of {MAX_PIXELS:,} pixels.")
