import csv
import weakref

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image
from support.assets import GROUP_PICTURES
from support.faces import GREY, analyser, group_picture, portraits, resized

from disco_core.errors import DiscoError
from disco_core.faces.pipeline import Pipeline
from disco_core.faces.thresholds import ARCFACE
from disco_core.images import read_picture, to_rgb8
from disco_core.similarity import has_match


def faces_in(picture, *settings):
    return analyser()([picture], *settings)[0]


def astronaut(share, side=768):
    """Her face fills that share of the frame's height."""
    half = round(105 / share / 2)
    padded = np.pad(skimage.data.astronaut(), ((half, half), (half, half), (0, 0)), constant_values=GREY)
    return resized(torch.from_numpy(padded[118 : 118 + 2 * half, 224 : 224 + 2 * half]), side, side)


def tilted(picture, degrees):
    turned = Image.fromarray(picture.numpy()).rotate(degrees, Image.Resampling.BICUBIC, fillcolor=(GREY,) * 3)
    return torch.from_numpy(np.array(turned))


def test_face_blank_face_gives_three_results_in_order():
    batch = torch.stack([group_picture([0, 1]), group_picture([]), group_picture([2, 2, 3])]) / 255
    first, blank, last = analyser()(batch)
    assert [len(first), len(blank), len(last)] == [2, 0, 3]
    assert (blank.embeddings.shape, blank.landmarks.shape, blank.mode) == ((0, 512), (0, 5, 2), "thorough")
    assert not has_match(first, ARCFACE.lookalike) and has_match(last[:2], ARCFACE.duplicate)
    for array in (last.boxes, last.confidence, last.landmarks, last.embeddings, blank.boxes, blank.embeddings):
        assert array.dtype == np.float32 and np.isfinite(array).all()
    np.testing.assert_allclose(np.linalg.norm(last.embeddings, axis=1), 1, atol=1e-5)
    assert analyser()([]) == [] and faces_in(group_picture([])).embeddings.shape == (0, 512)


@pytest.mark.parametrize("engine", ["onnxruntime", "torch"])
def test_a_batch_equals_its_pictures_one_by_one(engine, monkeypatch):
    pictures = [group_picture([0, 1]), astronaut(0.9), group_picture([]), tilted(group_picture([5, 6]), 40)]
    alone = [analyser(engine)([picture])[0] for picture in pictures]
    monkeypatch.setattr("disco_core.faces.pipeline._CALL_PIXELS", {"cpu": 4 * 640**2})  # batch as on a GPU
    for together, single in zip(analyser(engine)(pictures), alone, strict=True):
        np.testing.assert_allclose(together.boxes, single.boxes, atol=0.01)
        np.testing.assert_allclose(together.embeddings, single.embeddings, atol=1e-3)


def test_a_long_batch_is_never_held_at_once(monkeypatch):
    monkeypatch.setattr("disco_core.faces.analyser._CHUNK_PICTURES", 2)
    held, most = weakref.WeakSet(), []

    def convert(image):
        held.add(picture := to_rgb8(image))
        most.append(len(held))
        return picture

    monkeypatch.setattr("disco_core.faces.analyser.to_rgb8", convert)
    assert len(analyser()(torch.zeros(9, 32, 32, 3), "paper")) == 9 and max(most) <= 4


def test_grey_and_rgba_pictures_are_read():
    picture = group_picture([0, 1]) / 255
    versions = [picture.mean(dim=2), torch.cat([picture, torch.ones(512, 512, 1)], dim=2)]
    assert [len(faces) for faces in analyser()(versions)] == [2, 2]


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5, 0.65, 0.8, 0.95])
def test_a_face_of_any_size_counts_once_and_keeps_its_identity(share):
    faces = faces_in(astronaut(share))
    assert len(faces) == 1
    assert faces.embeddings[0] @ faces_in(astronaut(0.3)).embeddings[0] > 0.8


def test_a_close_up_is_found_beside_small_faces():
    picture = torch.cat([astronaut(0.95), group_picture([0, 1], 768, 128, size=96, columns=1)], dim=1)
    assert (len(faces_in(picture, "paper")), len(faces_in(picture, "thorough", 1))) == (2, 3)


@pytest.mark.parametrize(
    ("people", "height", "width", "size"),
    [(5, 4096, 4096, 86), (64, 2048, 2048, 56), (16, 512, 3072, 80), (6, 3000, 300, 70)],
    ids=["large", "crowd", "wide", "tall"],
)
def test_small_faces_are_counted_where_one_pass_misses_them(people, height, width, size):
    picture = group_picture([index % 16 for index in range(people)], height, width, size)
    assert len(faces_in(picture, "paper")) < people == len(faces_in(picture))


@pytest.mark.parametrize("degrees", [30, -45])
def test_tilted_heads_are_counted_and_recognised(degrees):
    upright = portraits()[::2]
    faces = faces_in(
        torch.cat([torch.cat([tilted(each, degrees) for each in row], dim=1) for row in (upright[:4], upright[4:])])
    )
    known = np.concatenate([each.embeddings for each in analyser()(upright)])
    assert sorted((faces.embeddings @ known.T).argmax(axis=1)) == list(range(8))


def test_pictures_without_people_have_no_faces():
    pictures = [torch.from_numpy(getattr(skimage.data, name)()) for name in ("coffee", "rocket", "coins", "gravel")]
    noise = torch.rand(512, 512, 3, generator=torch.Generator().manual_seed(0))
    assert not any(analyser()([*pictures, noise]))


@pytest.mark.parametrize("engine", ["onnxruntime", "insightface"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 2000), (2000, 1), (7, 33)])
def test_slivers_have_no_faces(engine, shape):
    assert [len(analyser(engine)([torch.zeros(shape)], mode)[0]) for mode in ("paper", "thorough")] == [0, 0]


@pytest.mark.parametrize(("picture", "finer"), [(([0, 1, 2], 1024, 1024), False), (([0, 1, 2], 2048, 2048, 70), True)])
def test_finer_passes_are_made_only_where_needed(picture, finer, monkeypatch):
    picture, sides, detect = group_picture(*picture), [], Pipeline.detect

    def recorded(self, views, threshold):
        sides.extend(view.height for view in views)
        return detect(self, views, threshold)

    monkeypatch.setattr(Pipeline, "detect", recorded)
    assert len(faces_in(picture)) == 3 and (max(sides) > 640) == finer


def test_tiny_faces_are_marked_and_can_be_left_out():
    picture = torch.cat([group_picture([2], 128, 128, size=26), group_picture([1], 128, 128, size=100)], dim=1)
    assert faces_in(picture, "thorough", 1).too_small.tolist() == [True, False]
    assert faces_in(picture, "thorough", 30).too_small.tolist() == [False]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(([], "fast"), "not 'fast'"), (([], "paper", -1), "negative"), ((torch.zeros(8, 8, 3),), r"\[8, 8, 3\]")],
)
def test_bad_calls_are_refused(arguments, cause):
    with pytest.raises(DiscoError, match=cause):
        analyser()(*arguments)


@pytest.mark.skipif(not GROUP_PICTURES.is_dir(), reason="needs the DisCo authors' comparison pictures")
@pytest.mark.parametrize("mode", ["thorough", "paper"])
def test_generated_group_pictures_get_the_known_verdicts(mode):
    labels = list(csv.DictReader((GROUP_PICTURES / "labels.csv").read_text(encoding="utf-8").splitlines()))
    found = analyser()([read_picture(GROUP_PICTURES / label["file"]) for label in labels], mode)
    assert sum(len(faces) == int(label["people_shown"]) for faces, label in zip(found, labels, strict=True)) >= 14
    assert [has_match(faces, ARCFACE.lookalike) for faces in found] == [
        label["generator"] != "disco" for label in labels
    ]
