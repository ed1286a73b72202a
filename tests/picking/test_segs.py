from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of

from disco_core.errors import DiscoError
from disco_core.faces.thresholds import ARCFACE
from disco_core.picking.drawing import face_mask
from disco_core.picking.segs import SurplusDetector

A, B, _ = np.eye(3)
FACES = replace(faces_of([A, A, B]), confidence=np.array([0.9, 0.8, 0.9]))
IMAGE = torch.zeros(1, 60, 150, 3)
detector = SurplusDetector(lambda images: [FACES] * len(images), ARCFACE.lookalike)


@given(st.integers(-60, 200), st.floats(1, 10))
def test_a_segment_lies_in_the_picture_and_spares_the_faces_that_stay(dilation, crop_factor):
    shape, (segment,) = detector.detect(IMAGE, 0.5, dilation, crop_factor, 10)
    left, top, right, bottom = segment.crop_region
    assert shape == (60, 150) and segment.bbox == [50, 0, 90, 40]
    assert 0 <= left <= 50 and top == 0 and 90 <= right <= 150 and 40 <= bottom <= 60
    assert segment.cropped_mask.shape == (bottom - top, right - left) and segment.cropped_mask.dtype == np.float32
    assert not detector.detect_combined(IMAGE, 0.5, dilation)[face_mask(FACES[[0, 2]], (150, 60)) == 1].any()


@pytest.mark.parametrize(("dilation", "width"), [(0, 40), (10, 50), (-10, 30)])
def test_dilation_is_added_to_the_width(dilation, width):
    assert detector.detect_combined(IMAGE, 0.5, dilation)[20].sum() == width


@pytest.mark.parametrize(("threshold", "drop_size"), [(0.85, 10), (0.5, 40)])
def test_the_callers_threshold_and_drop_size_hold(threshold, drop_size):
    assert detector.detect(IMAGE, threshold, 10, 3.0, drop_size) == ((60, 150), [])


def test_a_detailer_hook_may_change_the_crop_and_the_result():
    hook = SimpleNamespace(post_crop_region=lambda width, height, *_: [0, 0, width, height], post_detection=reversed)
    (segment,), _ = detector.detect(IMAGE, 0.5, 10, 1.0, detailer_hook=hook)
    assert segment.cropped_mask.shape == (60, 150)


def test_a_batch_is_refused_rather_than_read_in_part():
    with pytest.raises(DiscoError, match="batch of 2"):
        detector.detect(IMAGE.expand(2, -1, -1, -1), 0.5, 10, 3.0)
