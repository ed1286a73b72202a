"""Pictures as cameras and editors save them."""

import struct
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from disco_core.errors import DiscoError
from disco_core.images import read_picture
from training.common.paths import find_pictures

ROWS, COLUMNS = np.mgrid[:32, :48]
SCENE = Image.fromarray(np.dstack([40 + 4 * COLUMNS, 60 + 4 * ROWS, 150 - ROWS - COLUMNS]).astype(np.uint8))
SIDEWAYS = SCENE.transpose(Image.Transpose.ROTATE_90)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))


def exif(orientation, *others):
    tags = [(0x0112, 3, 1, bytes([orientation])), *others]
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def red_and_blue_swapped():
    profile = SRGB.tobytes()
    return profile.replace(b"rXYZ", b"-XYZ").replace(b"bXYZ", b"rXYZ").replace(b"-XYZ", b"bXYZ")


SWAPPED = Image.merge("RGB", SCENE.split()[::-1])
VARIANTS = {
    "UPPER.JPG": (SCENE, {}),
    "saved from a browser.jfif": (SCENE, {}),
    "progressive.jpe": (SCENE, {"progressive": True}),
    "stereo.mpo": (SCENE, {"save_all": True, "append_images": [SWAPPED]}),
    "cmyk.jpg": (SCENE.convert("CMYK"), {}),
    "palette.png": (SCENE.quantize(), {}),
    "really a png.jpg": (SCENE, {"format": "PNG"}),
    **{f"turned.{kind}": (SIDEWAYS, {"exif": exif(6)}) for kind in ("jpg", "png", "webp", "tiff", "avif")},
    "resolution as text.jpg": (SIDEWAYS, {"exif": exif(6, (0x011A, 2, 3, b"72"))}),
    "broken exif.webp": (SCENE, {"exif": b"Exif\0\0not a table"}),
    "srgb.jpg": (SCENE, {"icc_profile": SRGB.tobytes()}),
    "other colours.jpg": (SWAPPED, {"icc_profile": red_and_blue_swapped()}),
    "other colours, with alpha.png": (SWAPPED.convert("RGBA"), {"icc_profile": red_and_blue_swapped()}),
    "broken profile.jpg": (SCENE, {"icc_profile": b"not a profile"}),
    "cmyk with an rgb profile.jpg": (SCENE.convert("CMYK"), {"icc_profile": SRGB.tobytes()}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_it_is_found_and_reads_as_the_clean_one(tmp_path, name):
    picture, options = VARIANTS[name]
    picture.save(tmp_path / name, quality=95, **options)
    (tmp_path / f"._{name}").write_bytes(b"\0\5\x16\7")
    (found,) = find_pictures(tmp_path).values()
    assert np.abs(read_picture(found).numpy().astype(int) - SCENE).mean() < 3


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_pillows(orientation):
    SCENE.save(file := BytesIO(), "PNG", exif=exif(orientation))
    assert np.array_equal(read_picture(file), ImageOps.exif_transpose(Image.open(file)))


@pytest.mark.parametrize("name", ["IMG.HEIC", "DSC.HIF", "layers.psd", "DSC.NEF", "IMG.dng"])
def test_what_cannot_be_read_is_found_and_named(tmp_path, name):
    if name[-3:] in ("NEF", "dng"):
        SCENE.save(tmp_path / name, "TIFF")  # as a raw file's thumbnail is
    else:
        (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    (found,) = find_pictures(tmp_path).values()
    with pytest.raises(DiscoError, match=f"{name}.*Save it as PNG or JPEG"):
        read_picture(found)
