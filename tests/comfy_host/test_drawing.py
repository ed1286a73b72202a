from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.measurements import faces_of

from disco_core.picking.drawing import annotate, face_crops, face_mask, pixel_boxes
from disco_core.verdict import judge


def faces_at(boxes, vectors=None):
    faces = faces_of(np.ones((len(boxes), 3)) if vectors is None else vectors)
    return replace(faces, boxes=np.array(boxes, np.float32).reshape(-1, 4))


corners = st.tuples(st.floats(-50, 150), st.floats(-50, 150), st.floats(0, 90), st.floats(0, 90))


@given(st.lists(corners, max_size=4), st.tuples(st.integers(1, 100), st.integers(1, 100)))
def test_any_boxes_on_any_picture_can_be_drawn(places, size):
    faces = faces_at([(x, y, x + width, y + height) for x, y, width, height in places])
    picture, boxes = Image.new("RGB", size), pixel_boxes(faces, size)
    assert ((boxes[:, :2] >= 0) & (boxes[:, :2] < boxes[:, 2:]) & (boxes[:, 2:] <= size)).all()
    assert annotate(picture, judge(faces)).size == size and picture.getbbox() is None
    assert [crop.size for crop in face_crops(picture, faces, 8)] == [(8, 8)] * len(faces)
    mask = face_mask(faces, size)
    assert mask.shape == size[::-1]
    for left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = 0
    assert not mask.any()


def test_lookalikes_share_a_colour_and_others_are_white():
    boxes = [(20 + 100 * place, 50, 80 + 100 * place, 130) for place in range(5)]
    drawn = annotate(Image.new("RGB", (520, 200)), judge(faces_at(boxes, np.eye(3)[[0, 1, 2, 0, 1]])))
    colours = [drawn.getpixel((left, 90)) for left, *_ in boxes]
    assert colours[:2] == colours[3:] and colours[2] == (255, 255, 255) and len(set(colours)) == 3


def test_a_crop_is_centred_and_keeps_the_faces_proportions():
    picture = Image.new("RGB", (100, 100))
    picture.paste("white", box := (0, 30, 20, 70))
    (crop,) = face_crops(picture, faces_at([box]), 60)
    assert crop.getbbox() == (20, 10, 40, 50)


def test_a_mask_is_an_oval_of_ones():
    mask = face_mask(faces_at([(10, 20, 70, 100)]), (120, 110))
    assert set(np.unique(mask)) == {0, 1}
    assert mask.sum() == pytest.approx(np.pi * 30 * 40, rel=0.03)
