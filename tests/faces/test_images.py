import io

import numpy as np
import pytest
import torch
from PIL import Image

from disco_core import images
from disco_core.errors import DiscoError
from disco_core.images import read_picture, to_rgb8


def stored(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize(
    ("pixel", "expected"),
    [
        (7, [7, 7, 7]),
        ([7], [7, 7, 7]),
        ([7, 255], [7, 7, 7]),
        ([1, 2, 3], [1, 2, 3]),
        ([1, 2, 3, 255], [1, 2, 3]),
        ([1, 2, 3, 0], [255, 255, 255]),
        ([0, 0, 255, 51], [204, 204, 255]),
    ],
)
def test_every_layout_becomes_rgb(pixel, expected):
    image = torch.tensor([[pixel] * 3] * 2, dtype=torch.uint8)
    for version in (image, image / 255, (image / 255).half()):
        result = to_rgb8(version)
        assert result.dtype == torch.uint8 and result.is_contiguous()
        assert result.tolist() == [[expected] * 3] * 2


def test_overshoot_is_clipped_and_the_input_is_left_alone():
    image = torch.tensor([[[-0.1, 0.5, 1.2]]], requires_grad=True)
    assert to_rgb8(image).tolist() == [[[0, 128, 255]]]
    assert image[0, 0, 1] == 0.5


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (torch.tensor([[0, float("nan")]]), "NaN"),
        (torch.tensor([[0, float("inf")]]), "infinite"),
        (torch.full((2, 2, 3), 200.0), "from 0 to 1"),
        (torch.full((2, 2, 3), -1.0), "from 0 to 1"),
        (torch.zeros(3, 8, 8), r"\[3, 8, 8\]"),
        (torch.zeros(0, 8, 3), r"\[0, 8, 3\]"),
        (torch.zeros(2, 2, 3, dtype=torch.int64), "int64"),
        (torch.zeros(1, 1, 3).expand(9000, 9000, 3), "limit"),
    ],
)
def test_bad_tensors_are_refused(image, cause):
    with pytest.raises(DiscoError, match=cause):
        to_rgb8(image)


def test_files_are_read_as_a_viewer_shows_them():
    red = Image.new("RGB", (4, 2), "red")
    assert read_picture(stored(red.convert("P")))[0, 0].tolist() == [255, 0, 0]
    assert read_picture(stored(red.convert("CMYK"), "TIFF"))[0, 0].tolist() == [255, 0, 0]
    assert read_picture(stored(Image.new("P", (4, 2)), transparency=0))[0, 0].tolist() == [255, 255, 255]
    assert read_picture(stored(Image.fromarray(np.full((2, 4), 100 * 257, np.uint16))))[0, 0].tolist() == [100] * 3
    exif = Image.Exif()
    exif[0x0112] = 6  # turned a quarter
    assert read_picture(stored(red, "JPEG", exif=exif)).shape == (4, 2, 3)


def test_unreadable_files_are_named(tmp_path):
    whole = stored(Image.effect_noise((64, 64), 50)).read()
    (tmp_path / "cut.png").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.png").write_text("hello")
    for name, cause in {"cut.png": "truncated", "text.png": "not a picture", "absent.png": "No such"}.items():
        with pytest.raises(DiscoError, match=f"{name}.*{cause}"):
            read_picture(tmp_path / name)


def test_size_is_refused_before_decoding(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    header = stored(Image.effect_noise((64, 64), 50)).read(100)
    with pytest.raises(DiscoError, match=r"64 × 64.*limit"):
        read_picture(io.BytesIO(header))


def test_floats_are_converted_on_one_thread_so_that_a_busy_core_stalls_nothing(monkeypatch):
    seen, before = [], torch.get_num_threads()
    monkeypatch.setattr(
        "disco_core.images._quantise", lambda image: seen.append(torch.get_num_threads()) or image.byte()
    )
    torch.set_num_threads(2)
    try:
        to_rgb8(torch.zeros(4, 4, 3))
    finally:
        torch.set_num_threads(before)
    assert seen == [1]
