import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from support.assets import FACE_PACK
from support.faces import analyser, group_picture
from support.runs import rows

from training import run as command
from training.families import FAMILIES
from training.mini import portraits, world
from training.mini.cartoon import CARTOON_MODELS
from training.mini.pretrain import Pretrain, pretrain
from training.mini.scorers import MiniQuality, find_faces
from training.scorers import FaceScorer, FaceSpec


@pytest.fixture
def latents():
    torch.manual_seed(0)
    return world.flawed_latents(torch.arange(2, 8).repeat(4))


def test_the_analyser_reads_back_from_pixels_what_the_decoder_drew(latents):
    for places, faces in zip(latents.flatten(1, 2), find_faces(portraits.draw(latents)), strict=True):
        drawn = places[places[:, 0] > 0, world.PRESENCE :] / world.IDENTITY_NORM
        assert len(faces) == len(drawn)
        assert (drawn.numpy() * faces.embeddings).sum(axis=1).min() > 0.98


def test_ghosts_and_garish_faces_cost_quality(latents):
    ghostly, garish, blank = latents.clone(), latents.clone(), -torch.ones_like(latents)
    ghostly[:, 2, 2, : world.PRESENCE] = 0
    garish[..., world.PRESENCE :] *= 1.5
    clean, *spoiled = (MiniQuality()(portraits.draw(batch), []) for batch in (latents, ghostly, garish, blank))
    assert clean.min() > 9.5
    assert all(scores.max() < 8 for scores in spoiled)


def test_pretraining_writes_weights_in_the_shipped_layout(tmp_path):
    pretrain(Pretrain(tmp_path / "base.safetensors", steps=30))
    remade, shipped = load_file(tmp_path / "base.safetensors"), load_file(world.BASE_WEIGHTS)
    assert {name: (w.shape, w.dtype) for name, w in remade.items()} == {
        name: (w.shape, w.dtype) for name, w in shipped.items()
    }


def test_a_third_of_the_demo_already_counts_better_and_draws_fewer_clones(tmp_path):
    shorter = "--epochs 30 --evaluation.every 30 --evaluation.validation-pictures 24 --evaluation.test-pictures 120"
    command.main([*shorter.split(), "--output", str(tmp_path)])
    summary = json.loads((tmp_path / "summary.json").read_text())
    for name, gain in {"count_accuracy": 8, "unique_face_accuracy": 15}.items():
        assert summary["after"][name] >= summary["before"][name] + gain


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_demo_cures_the_miniature(tmp_path, seed):
    command.main(["--output", str(tmp_path), "--seed", str(seed)])
    summary = json.loads((tmp_path / "summary.json").read_text())
    before, after = (list(summary[when].values()) for when in ("before", "after"))
    assert summary["pictures"] == 240
    assert all(figure <= most for figure, most in zip(before, (75, 70, 60), strict=False)), before
    assert all(figure >= least for figure, least in zip(after, (92, 98, 95), strict=False)), after
    assert after[2] <= 101


@pytest.mark.slow
def test_learning_through_the_real_face_models(tmp_path, monkeypatch):
    """The decoder pastes photographs: two people for the stock faces, and one of fourteen others for a stranger.

    Only SCRFD and ArcFace tell the trainer who is who.
    """

    def paste(latents):
        presence, identity = latents.flatten(1, 2).split([world.PRESENCE, world.IDENTITY], dim=-1)
        likeness, stock = torch.cosine_similarity(identity[:, :, None], world.STOCK_FACES, dim=-1).max(dim=-1)
        people = torch.where(likeness > 0.5, stock % 2, 2 + identity[..., :14].argmax(dim=-1))
        casts = zip(people, presence.mean(dim=-1) > 0, strict=True)
        return torch.stack([group_picture(who[shown].tolist(), 256, 512, 96) for who, shown in casts])

    measured = {}

    def measure(images):
        """The same picture comes up often, and is analysed once."""
        keys = [hash(image.numpy().tobytes()) for image in images]
        for key, image in zip(keys, images, strict=True):
            if key not in measured:
                (measured[key],) = analyser()([image], "paper")
        return [measured[key] for key in keys]

    monkeypatch.setitem(FAMILIES, "mini", replace(CARTOON_MODELS["mini"], draw=paste).family())
    monkeypatch.setattr(FaceSpec, "load", lambda *_: FaceScorer(measure, *[analyser().description] * 3))
    (prompts := tmp_path / "prompts.txt").write_text("Three people\n")
    command.main(
        f"--output {tmp_path / 'run'} --faces.pack {FACE_PACK} --quality.model None --evaluation.quality None "
        f"--prompts.file {prompts} --evaluation.prompts {prompts} --epochs 60 --evaluation.every 20".split()
    )
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert summary["after"]["unique_face_accuracy"] >= summary["before"]["unique_face_accuracy"] + 25
    assert summary["after"]["count_accuracy"] >= summary["before"]["count_accuracy"]
    assert rows(tmp_path / "run")[-1]["reward/intra"] > rows(tmp_path / "run")[1]["reward/intra"]
