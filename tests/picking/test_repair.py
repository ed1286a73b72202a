import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of, in_condition

from disco_core.picking.drawing import face_mask
from disco_core.picking.redraws import closest, in_order_of
from disco_core.picking.repair import Repairer
from disco_core.picking.repair.descriptions import one_person, varied_descriptions
from disco_core.picking.repair.patch import Patch
from disco_core.verdict import judge

A, B, C, D = np.eye(4)
boxes = st.tuples(st.floats(-8, 70), st.floats(-8, 40), st.floats(10, 90), st.floats(10, 90))


@given(st.lists(boxes, min_size=1, max_size=3), st.integers(1, 4), st.sampled_from([torch.float32, torch.float16]))
def test_blending_changes_no_bit_outside_the_mask_in_alpha_or_on_a_neighbour(places, channels, dtype):
    corners = np.array([(x, y, x + width, y + height) for x, y, width, height in places], np.float32)
    faces = replace(faces_of([A] * len(places)), boxes=corners)
    picture = torch.rand(48, 80, channels, generator=torch.Generator().manual_seed(0)).to(dtype)
    patch = Patch.around(faces, 0, picture)
    crop, drawable = patch.enlarged(picture, 128)
    assert crop.shape == (*drawable.shape, 3) and max(drawable.shape) == 128 and min(drawable.shape) % 64 == 0
    blended, mask = patch.blended(picture, torch.full_like(crop, 0.5)), patch.added_to(torch.zeros(48, 80))
    colours = 3 if channels > 2 else 1
    assert torch.equal(blended[mask == 0], picture[mask == 0])
    assert torch.equal(blended[..., colours:], picture[..., colours:])
    assert torch.allclose(blended[mask == 1][:, :colours].float(), torch.tensor(0.5), atol=1e-3)
    cores = replace(faces, boxes=corners + np.array([3, 3, -3, -3]))[1:]
    whole = ((cores.boxes >= 0) & (cores.boxes <= (80, 48, 80, 48))).all(axis=1)
    assert not mask[face_mask(cores[whole], (80, 48)) == 1].any()


def test_a_lone_face_is_replaced_whole():
    faces = faces_of([A, A, A])[[1]]
    mask = Patch.around(faces, 0, torch.zeros(60, 150, 3)).added_to(torch.zeros(60, 150))
    assert (mask[face_mask(faces, (150, 60)) == 1] == 1).all()


def test_a_face_in_the_background_is_spared():
    faces = replace(faces_of([A]), background=np.float32([[38, 10, 50, 24]]))
    assert not Patch.around(faces, 0, torch.zeros(60, 150, 3)).added_to(torch.zeros(60, 150))[13:21, 41:47].any()


def test_faces_keep_their_numbers_unless_one_is_lost_or_moved():
    faces = faces_of([A, B, C])
    assert np.array_equal(in_order_of(faces, faces[[2, 0, 1]]).embeddings, faces.embeddings)
    assert in_order_of(faces, faces[:2]) is in_order_of(faces, faces[[0, 1, 1]]) is None
    assert in_order_of(faces, replace(faces, boxes=faces.boxes + np.array([0, 30, 0, 30]))) is None
    assert in_order_of(faces, replace(faces, boxes=faces.boxes + np.array([9, 9, -9, -9]))) is None


def scripted(*measurements, picture=None):
    """Repair a picture that measures as each of these in turn. Try n paints the value n / 10."""
    remaining, calls = iter(measurements), []

    def draw(crop, mask, description, seed):
        calls.append((description, seed))
        return torch.full_like(crop, len(calls) / 10)

    def judged(_):
        return judge(faces if hasattr(faces := next(remaining), "boxes") else faces_of(faces))

    repair = Repairer(draw, judged, "three men", 3, 64)
    return repair(torch.zeros(40, 150, 3) if picture is None else picture, 0), calls


@pytest.mark.parametrize(
    ("after", "fault"),
    [
        ([A, B], "lost or added a face"),
        ([A, B, C, D], "lost or added a face"),
        (in_condition(faces_of([A, B, C]), damaged=[2]), "was damaged"),
        ([A, B + D, C], "changed a neighbour"),
        ([A, B, B + C], "looked like someone else in the picture"),
        ([A, B, A + 0.1 * C], "was no less alike"),
    ],
)
def test_a_bad_redraw_is_thrown_away(after, fault):
    result, calls = scripted([A, B, A], after, after, after)
    assert result.redraws[0].faults == [fault] * 3 and not result.picture.any() and not result.mask.any()
    assert all(len(set(each)) == 3 for each in zip(*calls, strict=True))


def test_the_least_alike_try_is_kept_when_none_is_distinct():
    result, _ = scripted([A, A], [A, 2 * A + B], [A, A + B], [A, 3 * A + B])
    assert closest(result.verdict, 1) == pytest.approx(0.5**0.5) and result.picture.max() == pytest.approx(0.2)


def test_two_clones_do_not_become_the_same_new_person():
    result, calls = scripted([A, A, A], [A, B, A], [A, B, B], [A, B, C])
    assert [redraw.tries for redraw in result.redraws] == [1, 2] and len(calls) == 3


def test_a_damaged_face_is_redrawn():
    result, _ = scripted(in_condition(faces_of([A, B]), damaged=[1]), [A, C])
    assert result.verdict.passed and result.redraws[0].description


def test_other_pictures_get_other_seeds():
    first, again, other = (scripted([A, A], [A, B], picture=torch.full((40, 90, 3), v))[1] for v in (0.0, 0.0, 0.5))
    assert first == again != other


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (
            "A photo of five elderly Korean women at a market, 35mm",
            "one elderly korean woman at a market, a photo, 35mm",
        ),
        ("A group photo of three 70-year-old Nigerian men side by side", "one 70 year old nigerian man, a photo"),
        ("Three friends, all women, in their 60s", "one friend, woman, in their 60s"),
        ("a large group of young men. They are all Indian.", "one young man, indian"),
        ("Four women aged 60-70, black and white photo", "one woman aged 60 to 70, black and white photo"),
        ("five 30-year-olds", "one 30 year old person"),
        ("3girls, blonde hair, anime", "one girl, blonde hair, anime"),
        ("A Korean family of four eating together", "one korean person eating"),
        # What holds for only some of them is left to the picture.
        ("An oil painting of a Black man and an Asian woman", "one person, an oil painting"),
        ("two old Irish men and two young Irish men", "one irish man"),
        ("three men, one Asian, one Black and one white, soft lighting", "one person, soft lighting"),
        ("Three men. The man on the left is Asian.", "one man"),
        ("a woman, aged 70, and a boy", "one person"),
        ("2girls, 1boy, anime style", "one person, anime style"),
        ("two men talking to people", "one person"),
        ("a boy and five Koreans", "one person"),
        ("three Latinas and two old men, film grain", "one person, film grain"),
        ("五个人", "one person"),
        ("", "one person"),
    ],
)
def test_a_prompt_is_reworded_for_one_person(prompt, expected):
    assert ", ".join(one_person(prompt)) == expected


WORDS = "a the three 4 two group of old women men man people crowd twins and with , . all together photo in park"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=12).map(" ".join), st.integers(0, 2**48))
def test_no_description_asks_for_a_group_or_adds_a_gender(prompt, seed):
    description = next(varied_descriptions(prompt, seed))
    assert description.startswith("close-up of one ")
    assert not re.search(r"\b(three|4|two|group|women|men|people|crowd|twins|together)\b", description)
    assert "woman" not in description or "women" in prompt


def test_four_in_a_row_differ_in_every_feature_but_one_that_the_prompt_states():
    descriptions = [each.split(", ") for each in islice(varied_descriptions("three men with big noses", 0), 2, 6)]
    assert [len(set(part)) for part in zip(*descriptions, strict=True)] == [1, 4, 4, 4, 4]
    assert all("".join(each).count("nose") == 1 for each in descriptions)
