"""The pack opencv, against OpenCV's own detector and alignment, and ONNX Runtime on the untouched SFace file."""

import csv
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import skimage.data
import torch
from support.assets import GROUP_PICTURES, OPENCV_PACK, PLAYERS, STRANGERS
from support.faces import GREY, group_picture, resized

from disco_core.errors import DiscoError
from disco_core.faces import packs
from disco_core.faces.analyser import Analyser
from disco_core.faces.thresholds import ARCFACE, SFACE, thresholds_of
from disco_core.fingerprints import sampled_id
from disco_core.images import read_picture
from disco_core.metrics import UNIQUE, set_metrics
from disco_core.similarity import has_match, pair_similarities

PACK = packs.find_pack(str(OPENCV_PACK))


@cache
def opencv(engine="onnxruntime"):
    return Analyser(PACK, engine, "cpu")


def makers_faces(picture):
    """Rows of OpenCV's detections on the paper's canvas, from left to right, and their embeddings."""
    bgr, scale = picture.flip(2).numpy(), 640 / max(picture.shape)
    rows, columns = (int(side * scale) for side in picture.shape[:2])
    canvas = np.zeros((640, 640, 3), np.uint8)
    canvas[:rows, :columns] = cv2.resize(bgr, (columns, rows))
    found = cv2.FaceDetectorYN.create(str(PACK.detector), "", (640, 640), 0.85).detect(canvas)[1]
    found[:, :14] /= rows / len(bgr)
    found = found[np.argsort(found[:, 0] + found[:, 2] / 2)]
    # OpenCV 5 cannot run this SFace file, which lists its weights as inputs. It still aligns.
    aligner = cv2.FaceRecognizerSF.create(str(PACK.embedder), "")
    crops = [aligner.alignCrop(bgr, row)[..., ::-1].transpose(2, 0, 1)[None].astype(np.float32) for row in found]
    session = onnxruntime.InferenceSession(PACK.embedder, providers=["CPUExecutionProvider"])
    unused = {each.name: np.zeros(each.shape, np.float32) for each in session.get_inputs()}
    embeddings = np.concatenate([session.run(None, unused | {"data": crop})[0] for crop in crops])
    return found, embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


@pytest.mark.parametrize("engine", ["onnxruntime", "torch"])
def test_both_engines_equal_the_makers_code(engine):
    pictures = [read_picture(PLAYERS), torch.from_numpy(skimage.data.astronaut()), group_picture([0, 1, 1])]
    found = opencv(engine)(pictures, "paper")
    assert list(map(len, found)) == [16, 1, 3]
    for ours, (rows, embeddings) in zip(found, map(makers_faces, pictures), strict=True):
        np.testing.assert_allclose(ours.boxes, np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]), atol=0.01)
        np.testing.assert_allclose(ours.landmarks.reshape(-1, 10), rows[:, 4:14], atol=0.01)
        np.testing.assert_allclose(ours.confidence, rows[:, 14], atol=1e-4)
        print("lowest cosine:", cosine := (ours.embeddings * embeddings).sum(axis=1).min())
        assert cosine >= 0.999


def test_thorough_mode_finds_close_ups_and_small_faces_and_nobody_in_a_still_life():
    close_up = resized(torch.from_numpy(skimage.data.astronaut()[60:176, 166:282]), 768, 768)
    small = group_picture(range(5), 3072, 3072, 70)
    still_lifes = [torch.from_numpy(getattr(skimage.data, name)()) for name in ("coffee", "coins", "chelsea")]
    blank = torch.full((64, 64, 3), GREY, dtype=torch.uint8)
    assert list(map(len, opencv()([close_up, small, *still_lifes, blank]))) == [1, 5, 0, 0, 0, 0]


def test_the_pack_is_downloaded_with_its_makers_hashes(server, tmp_path, monkeypatch):
    known = replace(packs.KNOWN_PACKS["opencv"], source=server.url)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(packs, "KNOWN_PACKS", {"opencv": known})
    server.files.update({f"/{name}": (OPENCV_PACK / Path(name).name).read_bytes() for name in known.files})
    assert sampled_id(packs.find_pack("opencv").embedder) == sampled_id(PACK.embedder)
    shutil.rmtree(tmp_path / ".insightface")
    server.files[f"/{known.files[1]}"] += b"\0"
    with pytest.raises(DiscoError, match="SHA-256"):
        packs.find_pack("opencv")


def test_insightface_is_refused_for_yunet():
    with pytest.raises(DiscoError, match="Choose the engine auto"):
        Analyser(PACK, "insightface", "cpu")


def test_sface_has_its_own_thresholds_under_any_name(tmp_path):
    renamed = replace(PACK, embedder=Path(shutil.copy(PACK.embedder, tmp_path / "mine.onnx")))
    assert thresholds_of(sampled_id(renamed.embedder)) == SFACE != ARCFACE == thresholds_of("w600k_r50-0a1b2c3d")
    (faces,) = opencv()([group_picture([0, 1])])
    alike = replace(faces, embeddings=np.array([[1, 0], [0.53, 0.848]], np.float32))
    assert (set_metrics([alike], [2])[UNIQUE], set_metrics([replace(alike, embedder="arcface")], [2])[UNIQUE]) == (
        100,
        0,
    )


@pytest.mark.slow
@pytest.mark.skipif(not STRANGERS.exists(), reason="needs the strangers' pictures")
def test_the_thresholds_have_the_stated_false_match_rates():
    files = sorted(STRANGERS.glob("*.jpg"))
    people = np.array([file.name[:3] for file in files])
    different = (people[:, None] != people)[~np.tri(len(files), dtype=bool)]
    sets = (opencv()([resized(read_picture(file), side, side) for file in files]) for side in (512, 160))
    pairs = np.concatenate([pair_similarities(np.concatenate([f.embeddings for f in s]))[different] for s in sets])
    assert 1 / 4000 < (pairs >= SFACE.lookalike).mean() < 1 / 2500 and pairs.max() < SFACE.duplicate


@pytest.mark.skipif(not GROUP_PICTURES.exists(), reason="needs the example pictures")
def test_the_lookalike_threshold_flags_every_baseline_and_no_disco_picture():
    with (GROUP_PICTURES / "labels.csv").open() as labels:
        files = [row["file"] for row in csv.DictReader(labels)]
    found = opencv()([read_picture(GROUP_PICTURES / file) for file in files])
    assert [has_match(faces, SFACE.lookalike) for faces in found] == ["disco" not in file for file in files]
