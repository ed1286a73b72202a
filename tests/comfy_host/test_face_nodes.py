import json
import math
from functools import partial

import pytest
import torch
from support.comfy import ComfyError, Graph
from support.comfy_faces import as_image, detecting, outputs_of
from support.faces import analyser, group_picture

from disco_core.rewards import group_rewards, intra_reward
from training.config.presets import defaults
from training.prompts import Prompt
from training.tasks.disco import GroupScorer

pytestmark = pytest.mark.comfy


def picture(*players):
    return group_picture(players, 192, 480)


@pytest.fixture(scope="module")
def pictures():
    """A clone beside a stranger; nobody; and two different people, one of whom was in the first picture."""
    return picture(0, 1, 0), picture(), picture(1, 2)


def scored(host, class_type, *batches, wired=None, **settings):
    graph = Graph()
    faces = detecting(host, graph, *batches, mode="paper").out("faces")
    wires = {name: host.send(graph, *values) for name, values in (wired or {}).items()}
    return outputs_of(host, graph, graph.add(class_type, faces=faces, **wires, **settings))


def detected(host, *batches, **settings):
    graph = Graph()
    return outputs_of(host, graph, detecting(host, graph, *batches, **settings), skip=["faces"])


def test_face_blank_face_gives_three_detections_in_order(host, pictures):
    found = detected(host, image := as_image(*pictures), crop_size=64)
    (boxes,), (masks,), (preview,) = found["bboxes"], found["masks"], found["preview"]
    assert [len(each) for each in boxes] == [3, 0, 2]
    assert [crops.shape for crops in found["crops"]] == [(n, 64, 64, 3) for n in (3, 1, 2)]
    assert not found["crops"][1].any()
    assert masks.shape == image.shape[:3] and [bool(mask.any()) for mask in masks] == [True, False, True]
    assert [torch.equal(drawn, plain) for drawn, plain in zip(preview, image, strict=True)] == [False, True, False]
    for box in boxes[0]:
        assert box["label"] == "face" and 0.7 <= box["score"] <= 1
        assert masks[0, box["y"] + box["height"] // 2, box["x"] + box["width"] // 2] == 1


def test_face_blank_face_gives_three_diversity_scores_in_order(host, pictures):
    result, measured = scored(host, "DisCoDiversityScore", as_image(*pictures)), analyser()(pictures, "paper")
    assert result["has_duplicate"] == result["has_lookalike"] == [True, False, False]
    assert result["within_picture"] == pytest.approx([intra_reward(faces) for faces in measured], abs=1e-4)
    assert result["across_batch"] == pytest.approx(group_rewards(measured), abs=1e-4)
    assert result["max_similarity"][0] > 0.9 and result["max_similarity"][1] == 0
    assert "Faces 1 and 3 are the same person" in result["report"][0]
    assert "5 faces, 3 different people.\nThe same person: picture 1 face 2, picture 3 face 1." in result["report"][0]


def test_thresholds_separate_lookalikes_from_duplicates(host, pictures):
    result = scored(host, "DisCoDiversityScore", as_image(pictures[0]), duplicate_threshold=1.0, aggregation="min")
    assert (result["has_lookalike"], result["has_duplicate"]) == ([True], [False])
    assert result["within_picture"][0] > 0.6
    assert "Faces 1 and 3 look alike" in result["report"][0]


@pytest.mark.parametrize(
    "asking", [{"people": 3}, {"prompt": "Three friends on a train"}, {"people": 3, "prompt": "2"}]
)
def test_face_blank_face_gives_three_counts_in_order(host, pictures, asking):
    result = scored(host, "DisCoCountScore", as_image(*pictures), **asking)
    assert (result["found"], result["asked"]) == ([3, 0, 2], [3, 3, 3])
    assert (result["score"], result["correct"]) == ([1, 0, 0], [True, False, False])
    assert "Picture 3: Failed. 2 faces, 1 too few; asked for 3, from" in result["report"][0]


def test_face_blank_face_gives_three_rewards_in_order(host, pictures):
    parts = scored(host, "DisCoDiversityScore", image := as_image(*pictures))
    faces = 0.5 * torch.tensor(parts["within_picture"]) + 0.1 * torch.tensor(parts["across_batch"])
    plain = scored(host, "DisCoReward", image, people=2)
    weighed = scored(host, "DisCoReward", image, people=2, count_weight=1.0, wired={"quality": [1.0, -0.2, 0.6]})
    assert plain["reward"] == pytest.approx((faces + torch.tensor([0, 0, 0.15])).tolist())
    assert weighed["reward"] == pytest.approx((faces + torch.tensor([0.15, -0.03, 1.09])).tolist())


def test_the_reward_node_can_give_the_reward_of_the_trainers_fast_recipe(host, pictures):
    config, images = defaults("flux-dev", "fast").reward, torch.stack(pictures)
    settings = {f"{term}_weight": getattr(config.weights, term) for term in ("intra", "group", "count")}
    guards = ("group_term", "discount_missing", "grain_penalty", "damage_penalty")
    settings |= {name: getattr(config, name) for name in guards}
    trainers = GroupScorer(partial(analyser(), mode="paper"), None, config)(images, Prompt("", 3)).rewards
    result = scored(host, "DisCoReward", as_image(*pictures), people=3, **settings)
    assert result["reward"] == pytest.approx(trainers.tolist(), abs=1e-4)


def test_a_batch_equals_its_pictures_one_by_one(host, pictures):
    singles = [as_image(each) for each in pictures]
    together, apart = (scored(host, "DisCoReward", *form, people=2) for form in ([as_image(*pictures)], singles))
    assert apart["reward"] == pytest.approx(together["reward"], abs=1e-5)


def test_a_batch_longer_than_one_step_is_read_to_its_end(host):
    blank, face = group_picture([], 64, 256), group_picture([3], 64, 256)
    assert scored(host, "DisCoCountScore", as_image(*[blank] * 8, face), people=1)["found"] == [0] * 8 + [1]


def test_batches_of_different_sizes_take_a_prompt_each(host, pictures):
    batches = as_image(pictures[0], pictures[2]), as_image(group_picture([4, 5], 256, 320))
    result = scored(host, "DisCoCountScore", *batches, wired={"prompt": ["three people", "two people"]})
    assert (result["asked"], result["correct"]) == ([3, 3, 2], [True, False, True])


def test_rgba_and_grey_pictures_are_read(host, pictures):
    image = as_image(pictures[2])
    rgba, grey = torch.cat([image, torch.ones_like(image[..., :1])], dim=3), image.mean(3, keepdim=True)
    found = detected(host, rgba, grey, mode="paper")
    assert [len(boxes) for (boxes,) in found["bboxes"]] == [2, 2]
    assert [preview.shape for preview in found["preview"]] == [image.shape] * 2


def test_small_faces_can_be_left_out(host, pictures):
    assert detected(host, as_image(pictures[0]), mode="paper", min_face_size=150)["bboxes"] == [[[]]]


def test_core_nodes_take_the_boxes(host, pictures):
    graph = Graph()
    detect = detecting(host, graph, as_image(pictures[2]), mode="paper")
    crop = graph.add("CropByBBoxes", image=detect.out("preview"), bboxes=detect.out("bboxes"), output_width=64)
    assert host.values(graph, crop=crop.out())["crop"][0].shape == (1, 512, 64, 3)


@pytest.mark.parametrize(
    ("settings", "wired", "message"),
    [
        ({}, {}, "Set people"),
        ({"prompt": "a sunset"}, {}, "Cannot tell how many people"),
        ({}, {"people": [1, 2, 3]}, "people has 3 values for 2 pictures"),
        ({"people": 2}, {"quality": [5.0]}, "one finite score for each of the 2 pictures"),
        ({"people": 2}, {"quality": [5.0, math.nan]}, "one finite score"),
        ({"people": 2}, {"count_weight": [0.1, 0.2]}, "count_weight takes one value"),
    ],
)
def test_unclear_input_raises_with_the_cause(host, settings, wired, message):
    with pytest.raises(ComfyError, match=f"DiscoError: .*{message}"):
        scored(host, "DisCoReward", torch.zeros(2, 32, 256, 3), wired=wired, **settings)


def test_detect_faces_draws_only_what_is_wired_and_draws_it_once_it_is(host):
    graph = Graph()
    detect = detecting(host, graph, as_image(picture(0, 1)), mode="paper")
    for output, draws in [("bboxes", False), ("masks", True)]:
        (found,) = host.values(graph, value=detect.out(output))["value"]
        (last,) = json.loads(host.fetch("/history?max_items=1")).values()
        assert last["prompt"][2][detect.id]["inputs"]["disco_draws"] is draws and len(found) == 1
