"""Damage, covering and background, on real faces."""

import csv

import pytest
import skimage.data
import torch
from support.assets import GROUP_PICTURES, INPUTS, PLAYERS, STRANGERS
from support.faces import analyser, group_picture, portraits, resized
from torchvision.transforms.functional import gaussian_blur

from disco_core.headcount import HeadCount
from disco_core.images import read_picture
from disco_core.verdict import Outcome, judge

needs_pictures = pytest.mark.skipif(not INPUTS.exists(), reason="needs the example pictures")
RANDOM = torch.Generator().manual_seed(0)


def blurred(picture, sigma):
    return gaussian_blur(picture.permute(2, 0, 1), 2 * round(3 * sigma) + 1, sigma).permute(1, 2, 0)


def blotched(picture):
    return picture + 0.9 * (resized(torch.randint(256, (14, 14, 3), generator=RANDOM).byte(), 160, 160) - 128.0)


def verdict_on(picture, people=None, **settings):
    return judge(analyser()([picture], **settings)[0], people and HeadCount(people, ""))


def with_second_face(edit):
    picture = group_picture([0, 3, 9], 160, 480)
    picture[:, 160:320] = edit(picture[:, 160:320]).clamp(0, 255)
    return picture


@pytest.mark.parametrize(
    "harm",
    [lambda face: blurred(face, 4.5), blotched, lambda face: face / 2 + face.roll((9, 13), (0, 1)) / 2],
    ids=["smeared", "blotched", "doubled"],
)
def test_a_damaged_face_is_counted_and_fails_the_picture(harm):
    assert verdict_on(with_second_face(harm), 3).reasons == ["Damaged: face 2."]


@pytest.mark.parametrize(
    "edit",
    [
        lambda face: face * 0.3,
        lambda face: face + 10 * torch.randn(160, 160, 1, generator=RANDOM),
        lambda face: face.float().mean(dim=2, keepdim=True),
    ],
    ids=["low light", "grain", "grey"],
)
def test_light_and_grain_are_no_damage(edit):
    assert verdict_on(with_second_face(edit), 3).passed


def with_extras(size, sigma=0):
    picture = torch.cat([torch.full((120, 480, 3), 128, dtype=torch.uint8), group_picture([0, 3, 9], 160, 480)])
    for left in (40, 280):
        picture[:size, left : left + size] = blurred(portraits(size)[5], sigma) if sigma else portraits(size)[5]
    return picture


@pytest.mark.parametrize(("size", "sigma", "main"), [(56, 0, 3), (88, 2, 3), (88, 0, 5), (120, 0, 5)])
def test_far_smaller_or_blurrier_faces_are_background_but_a_child_or_a_back_row_is_not(size, sigma, main):
    faces = verdict_on(with_extras(size, sigma)).faces
    assert (len(faces), len(faces.background)) == (main, 5 - main)


@pytest.mark.parametrize("settings", [{"mode": "paper"}, {"min_face_size": 1}])
def test_the_paper_and_a_least_size_count_the_background_too(settings):
    assert len(verdict_on(with_extras(56), **settings).faces) == 5


def test_faces_under_the_least_size_are_shown_as_background():
    assert len(verdict_on(with_extras(120), min_face_size=70).faces.background) == 2


def test_a_team_passes_and_is_never_called_alike_when_its_faces_are_tiny():
    team = read_picture(PLAYERS)
    assert verdict_on(team, 16).passed
    assert not verdict_on(resized(team, len(team) * 9 // 20, team.shape[1] * 9 // 20)).alike.any()


def test_a_face_that_the_frame_cuts_is_counted():
    picture = group_picture([0, 3, 9], 160, 480)[:, 80:]
    assert (len(verdict_on(picture, mode="paper").faces), len(verdict_on(picture).faces)) == (2, 3)


def test_a_cat_is_no_person():
    assert not verdict_on(torch.from_numpy(skimage.data.chelsea())).is_readable


@needs_pictures
def test_the_example_pictures_get_their_counts_and_only_discos_pass():
    damaged = []
    with (GROUP_PICTURES / "labels.csv").open() as labels:
        for row in csv.DictReader(labels):
            verdict = verdict_on(read_picture(GROUP_PICTURES / row["file"]), int(row["people_shown"]))
            assert not verdict.miscount, row
            assert verdict.passed == (row["generator"] == "disco") != verdict.alike.any(), row
            damaged += verdict.faces.damaged.tolist()
    assert sum(damaged) <= 0.03 * len(damaged)


@needs_pictures
def test_passers_by_change_no_verdict_and_covered_faces_fail_none():
    for file in (INPUTS / "pictures").glob("passers-by-*"):
        assert (verdict := verdict_on(read_picture(file), 5)).passed and len(verdict.faces.background)
    for file in (INPUTS / "pictures").glob("sunflower-*"):
        assert verdict_on(read_picture(file), 5).outcome is not Outcome.FAILED


@needs_pictures
def test_dark_skin_and_its_shine_are_no_damage():
    with next(STRANGERS.glob("*.csv")).open() as table:
        people = [row["face_id"] for row in csv.DictReader(table) if row["face_eth"] == "black"]
    pictures = [read_picture(file) for person in people for file in STRANGERS.glob(f"{person}-*.jpg")]
    assert len(pictures) == 26 and not any(faces.damaged.any() for faces in analyser()(pictures))
