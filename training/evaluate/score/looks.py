"""How each image looks: enough to tell its copies, and to show it on a page without decoding it again."""

import io
import math
import struct
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from disco_core.bank.holdings import picture_key
from disco_core.workers import in_parallel
from training.common.cache import Cache

from .measure import CachedMetric, Measurement, whole_value

THUMBNAIL_SIDE = 384  # at most
NEAR_COPY = 3  # the root mean square difference of two sketches, in levels of 255

_SKETCH_SIDE = 16
_HEADER = struct.Struct(f"<16sII{_SKETCH_SIDE**2}s")


class Look(NamedTuple):
    key: bytes  # of its pixels, as a bank knows it
    width: int
    height: int
    sketch: bytes  # grey, and 16 px square
    thumbnail: bytes = b""  # a JPEG, which stays in the cache until a page needs it

    def is_copy_of(self, other: "Look") -> bool:
        """Say whether it is the other, saved again, resized or mirrored. The caller knows that their faces match."""
        own, theirs = (np.frombuffer(each.sketch, np.uint8).reshape(_SKETCH_SIDE, -1) / 1 for each in (self, other))
        return bool(min(np.square(own - each).mean() for each in (theirs, theirs[:, ::-1])) <= NEAR_COPY**2)


def _look(pixels: Tensor) -> Look:
    picture, encoded = Image.fromarray(pixels.numpy()), io.BytesIO()
    small = picture.reduce(math.ceil(max(picture.size) / THUMBNAIL_SIDE))
    small.save(encoded, "JPEG", quality=80, subsampling=0 if small.size == picture.size else 2)
    sketch = small.convert("L").resize((_SKETCH_SIDE, _SKETCH_SIDE), Image.Resampling.BILINEAR).tobytes()
    return Look(picture_key(pixels), picture.width, picture.height, sketch, encoded.getvalue())


LOOK = CachedMetric(
    lambda pictures, known: in_parallel(_look, pictures),
    {"code": "1"},
    dump=lambda look: _HEADER.pack(*look[:4]) + look.thumbnail,
    load=lambda kept: Look(*_HEADER.unpack_from(kept))._replace(thumbnail=kept[_HEADER.size :]),
    held=lambda look: look._replace(thumbnail=b""),
)


def thumbnail_of(measurement: Measurement, cache: Cache) -> bytes:
    look = whole_value(measurement, "look", LOOK, cache)
    return look.thumbnail if look else b""
