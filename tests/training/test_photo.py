"""The photoreal miniature and TAEF2."""

import json
import shutil

import pytest
import torch
from safetensors import safe_open
from support.assets import ROOT, TAEF2
from support.faces import analyser, group_picture
from support.photo import PHOTO, needs_taef2
from support.runs import rows, run

from disco_core.errors import DiscoError
from disco_core.images import read_picture
from disco_core.similarity import has_match
from training.evaluate.__main__ import main as evaluate
from training.mini.photo import pretrain, scenes
from training.mini.photo.model import BASE_WEIGHTS, PEOPLE, new_transformer
from training.mini.photo.muon import orthogonalise
from training.mini.photo.policy import new_policy
from training.policies import taef2

CPU = torch.device("cpu")


def test_the_weights_are_small_marked_for_research_and_kept_from_the_registry():
    assert BASE_WEIGHTS.stat().st_size <= 12e6
    with safe_open(BASE_WEIGHTS, "pt") as file:
        assert "research only" in file.metadata()["license"]
    assert f"/{BASE_WEIGHTS.relative_to(ROOT)}" in (ROOT / ".comfyignore").read_text().split()


@needs_taef2
def test_the_base_model_mostly_counts_right_and_often_draws_a_clone(tmp_path):
    evaluate(f"generate mini-photo --vae {TAEF2} --pictures 32 --output {tmp_path}".split())
    images = [read_picture(tmp_path / f"{index}.png") for index in range(32)]
    found = analyser()(images)
    assert images[0].shape == (80, 192, 3)
    assert 21 <= sum(len(faces) == 2 + index % 4 for index, faces in enumerate(found)) < 32
    assert 10 <= sum(has_match(faces, faces.thresholds.lookalike) for faces in found) <= 27


@needs_taef2
def test_it_trains_on_what_the_real_face_models_see(tmp_path):
    run(tmp_path, f"{PHOTO} --epochs 1 --optimizer.updates 1 --sampling.groups 1")
    assert json.loads((tmp_path / "summary.json").read_text())["faces"]["embedder"].startswith("w600k_mbf")
    assert rows(tmp_path)[1]["spread/intra"] > 0 and rows(tmp_path)[1]["gradient_norm"] > 0


@needs_taef2
def test_a_face_survives_taef2():
    picture = group_picture([0, 1], 128, 256, 128)
    encoder, decoder = (taef2.read_taef2(half, TAEF2 / "taef2_decoder.pth", CPU) for half in ("encoder", "decoder"))
    grid = taef2.encode(encoder, picture.permute(2, 0, 1) / 255)
    before, after = analyser()([picture, taef2.decode(decoder, grid[None])[0]])
    assert grid.shape == (8, 16, 128) and (before.embeddings * after.embeddings).sum(axis=1).min() > 0.7


@pytest.mark.parametrize(
    ("given", "fault"),
    [(".", "is missing"), ("new", "is missing"), ("taef2_decoder.pth", "is missing"), ("cut.pth", "is damaged")],
)
def test_a_missing_or_damaged_taef2_says_what_to_get_and_where_it_goes(tmp_path, given, fault):
    (tmp_path / "cut.pth").write_bytes(b"PK")
    with pytest.raises(DiscoError, match=f"{fault}.* Get https://.*/taef2_decoder.pth and save it as {tmp_path}"):
        run(tmp_path / "run", f"{PHOTO} --model.vae {tmp_path / given}")


@needs_taef2
def test_taef2_is_downloaded_once_and_only_with_the_right_hash(tmp_path, monkeypatch):
    (source := tmp_path / "source").mkdir()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(taef2, "SOURCE", source.as_uri())
    (source / "taef2_decoder.pth").write_bytes(b"other")
    with pytest.raises(DiscoError, match=f"(?s)could not be downloaded. Get .* save it as {tmp_path}.*SHA-256"):
        taef2.find_taef2("decoder", None)
    shutil.copyfile(TAEF2 / "taef2_decoder.pth", source / "taef2_decoder.pth")
    fetched = taef2.find_taef2("decoder", None)
    shutil.rmtree(source)
    assert taef2.find_taef2("decoder", None) == fetched


def test_the_training_scenes_have_the_stated_flaws():
    torch.manual_seed(0)
    stock = [[torch.full((3, 128, 128), shade)] for shade in torch.linspace(0, 0.4, scenes.STOCK_FACES).tolist()]
    cast = scenes.Cast([torch.ones(3, 128, 128)], stock)
    miscounted, cloned, places = 0, 0, set()
    for people in [*PEOPLE] * 50:
        image, heads, _ = scenes.flawed_scene(cast, people)
        shades = [shade for x, y, _ in heads if (shade := round(image[0, y, x].item(), 3)) < 1]
        miscounted, cloned = miscounted + (len(heads) != people), cloned + (len(set(shades)) < len(shades))
        places.update(heads)
    assert 15 < miscounted < 45 and 70 < cloned < 115 and len(places) > 50
    assert scenes.repair_crop(image, heads).shape == (3, 64, 64)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muons_update_is_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(orthogonalise(matrix), left @ right, atol=1e-3, rtol=0)


def test_pretraining_lowers_the_error_on_its_images(monkeypatch):
    monkeypatch.setattr(pretrain, "_WARMUP_STEPS", 1)
    torch.manual_seed(0)
    policy, data = new_policy(new_transformer(), None), pretrain.Dataset(torch.ones(1, 1, 2, 128), torch.tensor([2]))
    pretrain.pretrain(policy, pretrain.Datasets(data, data, data), steps=8)
    assert pretrain.denoising_error(policy, data.batch(16)).mean() < 1.5  # a prediction of 0 gives 2
