"""`score --quality`, with tiny random models of the real classes."""

import json

import numpy as np
import pytest
from PIL import Image
from support.assets import FACE_PACK
from support.quality import build_hpsv2, build_hpsv3, picture, serving
from support.runs import free_port

from disco_core.errors import DiscoError
from disco_core.quality import load_quality
from training.evaluate.options import QualitySource, QuantisableSource, ScoreOptions
from training.evaluate.score import score
from training.serve.server import create_app

pytestmark = pytest.mark.evaluation

PROMPTS = ["Two men", "Three women on a pier"]
PICTURES = [picture(0), picture(1, 48, 96)]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {"hpsv3": build_hpsv3(tmp_path_factory.mktemp("v3")), "hpsv2.1": build_hpsv2(tmp_path_factory.mktemp("v2"))}


@pytest.fixture
def scores(tmp_path):
    for index, pixels in enumerate(PICTURES):
        Image.fromarray(pixels.numpy()).save(tmp_path / f"{index}.png")
    (tmp_path / "prompts.txt").write_text("\n".join(PROMPTS))

    def scores(name, prompts=tmp_path / "prompts.txt", **options):
        score(ScoreOptions(tmp_path, tmp_path, prompts=prompts, face_pack=str(FACE_PACK), mode="paper", **options))
        return [json.loads(line)["quality"][name] for line in (tmp_path / "images.jsonl").read_bytes().splitlines()]

    return scores


def test_either_model_scores_each_picture_with_its_prompt_locally_or_served(models, scores):
    third, second = (load_quality(name, folder) for name, folder in models.items())
    with serving(create_app(second)) as url:
        options = {"hpsv3": QuantisableSource(models["hpsv3"]), "hpsv2": QualitySource(servers=(url,))}
        for model in (third, second):
            found = scores(model.name, quality=("hpsv3", "hpsv2.1"), **options)
            assert found == pytest.approx(model(PICTURES, PROMPTS), abs=1e-4)


def test_quantised_scores_are_not_the_full_model_s(models, scores):
    full, quantised = (
        scores("hpsv3", quality=("hpsv3",), hpsv3=QuantisableSource(models["hpsv3"], quantised=quantised))
        for quantised in (False, True)
    )
    assert quantised == pytest.approx(load_quality("hpsv3", models["hpsv3"], quantised=True)(PICTURES, PROMPTS))
    assert quantised != full


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quality": ("hpsv3",), "prompts": None}, "needs each picture's prompt"),
        ({"hpsv3": QuantisableSource(quantised=True)}, "add --quality hpsv3"),
        ({"quality": ("hpsv3",), "hpsv3": QuantisableSource(servers=("a",), quantised=True)}, "loads its own"),
    ],
)
def test_options_that_could_not_be_honoured_are_refused(scores, options, message):
    with pytest.raises(DiscoError, match=message):
        scores("hpsv3", **options)


def test_other_weights_at_one_address_are_asked_again_and_the_same_are_not(scores):
    class Constant:
        name = "hpsv2.1"

        def __call__(self, images, prompts):
            return np.full(len(images), self.value)

    model, port, found = Constant(), free_port(), []
    for model.value, weights in [(1.0, "a"), (2.0, "a"), (3.0, "b"), (4.0, None), (5.0, None)]:
        with serving(create_app(model, weights=weights), port) as url:
            found += scores("hpsv2.1", quality=("hpsv2.1",), hpsv2=QualitySource(servers=(url,)))[:1]
    assert found == [1, 1, 3, 4, 5]
