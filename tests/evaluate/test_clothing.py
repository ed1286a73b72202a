"""The clothing metric and reward, on a tiny random model of fashionSigLIP's class."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.judging import build_siglip
from support.measurements import faces_of

from disco_core.bodies import BODY, TORSO, region_crops
from disco_core.clothing import ClothingEmbedder
from disco_core.errors import DiscoError
from disco_core.rewards import RewardWeights
from training.config.schema import Config, RewardConfig
from training.evaluate.options import ScoreOptions
from training.evaluate.score import score
from training.prompts import Prompt
from training.scorers import ClothingSpec
from training.tasks import make_task
from training.tasks.disco import GroupScorer

pytestmark = pytest.mark.evaluation

CPU = torch.device("cpu")
PAIR = replace(faces_of(np.eye(2)), boxes=np.array([[20, 0, 40, 20], [80, 0, 100, 20]], np.float32))


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return build_siglip(tmp_path_factory.mktemp("siglip"))


def wearing(left, right):
    picture = Image.new("RGB", (120, 80), "grey")
    picture.paste(left, (0, 22, 60, 80))
    picture.paste(right, (60, 22, 120, 80))
    return torch.from_numpy(np.array(picture))


@given(st.integers(-80, 160), st.integers(-80, 160), st.integers(0, 90), st.sampled_from([TORSO, BODY]))
def test_a_crop_lies_in_the_picture_and_needs_more_than_a_neck(left, top, side, region):
    face = replace(faces_of([[1]]), boxes=np.array([[left, top, left + side, top + side]], np.float32))
    shown, crops = region_crops(Image.new("L", (120, 80), 255), face, region)
    assert len(shown) == len(crops) <= (top + 1.5 * side <= 80)
    assert all(crop.getextrema() == (255, 255) for crop in crops)


def test_a_torso_is_embedded_by_the_saved_weights(siglip):
    folder, model = siglip
    clothes = ClothingEmbedder(str(folder), CPU)(wearing("#ff0000", "#0000ff"), PAIR)
    pixels = torch.tensor([[1.0, -1, -1], [-1, -1, 1]])[..., None, None].expand(2, 3, 224, 224)
    assert clothes.embeddings == pytest.approx(model.encode_image(pixels, normalize=True).detach().numpy(), abs=1e-5)


def test_the_reward_prefers_different_clothes_and_pays_nothing_for_hiding_them(siglip):
    config = RewardConfig(RewardWeights(0, 0, 0, 0, 1, 0.1), clothing_model=str(siglip[0]))
    group = [PAIR, PAIR, replace(PAIR, boxes=PAIR.boxes + np.array([0, 55, 0, 55])), PAIR[[]]]
    pictures = torch.stack([wearing("red", "blue"), *[wearing("red", "red")] * 3])
    scores = GroupScorer(lambda _: group, None, config, ClothingSpec(config.clothing_model).load(CPU))(
        pictures, Prompt("Two", 2)
    )
    different, same, cropped, nobody = scores.rewards
    assert different > same > cropped == nobody == 0 and "spread/clothing_group" in scores.metrics
    assert "clothing" not in [spec.topic for spec in make_task(Config()).scorer_specs]


def test_the_metric_needs_two_torsos(siglip, tmp_path, cartoon):
    for index, members in enumerate([[0, 1, 2], [3]]):
        cartoon(members).save(tmp_path / f"{index}.png")
    options = ScoreOptions(tmp_path, tmp_path, face_pack="mini", clothing=True, clothing_model=str(siglip[0]))
    summary = score(options)
    assert summary["scored"] == {"clothing_similarity": 1} and 0 < summary["quality"]["clothing_similarity"] < 1.001
    assert str(siglip[0]) not in (tmp_path / "summary.json").read_text(encoding="utf-8")
    assert score(replace(options, min_face_size=999))["quality"] == {}  # the cache knows whose torsos they were


def test_a_folder_of_something_else_is_refused(tmp_path):
    with pytest.raises(DiscoError, match="not an OpenCLIP model"):
        ClothingEmbedder(str(tmp_path), CPU)
