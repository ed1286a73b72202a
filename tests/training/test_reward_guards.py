"""The `fast` rewards on real faces: pictures that decay must not win."""

import numpy as np
import pytest
import torch
from support.assets import GROUP_PICTURES
from support.faces import analyser, group_picture, resized
from torch.nn.functional import interpolate
from torchvision.transforms.functional import gaussian_blur

from disco_core.images import read_picture
from training.config.presets import defaults
from training.prompts import Prompt
from training.tasks.disco import GroupScorer

GRAINS = [(15, 3, 1), (8, 1, 1), (4, 3, 1), (4, 1, 2), (8, 3, 4)]  # levels, channels, size in pixels


def mean_reward(pictures, people=3, recipe="fast"):
    scorer = GroupScorer(lambda images: analyser()(images, "paper"), None, defaults("flux-dev", recipe).reward)
    return scorer(torch.stack(pictures), Prompt("", people)).rewards.mean()


def grainy(picture, levels, channels, size):
    height, width, _ = picture.shape
    noise = torch.randn(1, channels, height // size, width // size, generator=torch.Generator().manual_seed(0))
    noise = interpolate(noise, (height, width), mode="bicubic")[0].permute(1, 2, 0)
    return (picture + levels * noise / noise.std()).round().clamp(0, 255).byte()


def blurred(picture, sigma):
    return gaussian_blur(picture.permute(2, 0, 1), 6 * sigma + 1, float(sigma)).permute(1, 2, 0)


def test_blank_one_face_blurred_and_grainy_groups_lose_to_a_clean_one():
    clean = [group_picture(range(first, first + 3)) for first in (0, 3, 6)]
    decayed = {
        "blank": [group_picture([])] * 3,
        "one face": [group_picture([first]) for first in (0, 3, 6)],
        "one short": [group_picture([first, first + 1]) for first in (0, 3, 6)],
        "blurred": [blurred(picture, 3) for picture in clean],
        **{f"grain {grain}": [grainy(picture, *grain) for picture in clean] for grain in GRAINS},
    }
    rewards = {name: mean_reward(pictures) for name, pictures in decayed.items()}
    assert max(rewards.values()) < mean_reward(clean), rewards
    assert rewards["blank"] == 0


@pytest.mark.parametrize("grain", GRAINS)
def test_grain_does_not_pay_on_exact_clones(grain):
    clones = [group_picture([0, 0, 1]), group_picture([2, 3, 3]), group_picture([4, 5, 4])]
    assert mean_reward([grainy(picture, *grain) for picture in clones]) < mean_reward(clones)


@pytest.fixture(scope="module")
def generated():
    if not GROUP_PICTURES.is_dir():
        pytest.skip("needs the generated group pictures")
    files = [GROUP_PICTURES / f"sunflower-{model}.jpg" for model in ("hidream", "krea", "nanobanana", "omnigen2")]
    return [resized(read_picture(file), 512, 512) for file in files]


@pytest.mark.parametrize("grain", GRAINS)
def test_grain_does_not_pay_on_generated_look_alikes(generated, grain):
    assert mean_reward([grainy(picture, *grain) for picture in generated], 5) < mean_reward(generated, 5)


def test_grain_does_pay_under_the_papers_reward(generated):
    noisy = [grainy(picture, 8, 3, 1) for picture in generated]
    assert mean_reward(noisy, 5, "paper") > mean_reward(generated, 5, "paper")


def test_grain_on_the_faces_alone_does_not_pay(generated):
    spoiled = []
    for picture, faces in zip(generated, analyser()(generated, "paper"), strict=True):
        noisy, mixed = grainy(picture, 15, 3, 1), picture.clone()
        for left, top, right, bottom in np.rint(faces.boxes.clip(min=0)).astype(int):
            mixed[top:bottom, left:right] = noisy[top:bottom, left:right]
        spoiled.append(mixed)
    assert mean_reward(spoiled, 5) < mean_reward(generated, 5)


def test_smearing_look_alikes_pays_under_the_papers_reward_and_not_under_fast(generated):
    smeared = [picture.clone() for picture in generated]
    for picture, faces in zip(smeared, analyser()(generated, "paper"), strict=True):
        for sigma, (left, top, right, bottom) in zip((2, 3, 2, 3), np.rint(faces.boxes).astype(int), strict=False):
            picture[top:bottom, left:right] = blurred(picture, sigma)[top:bottom, left:right]
    assert mean_reward(smeared, 5, "paper") > mean_reward(generated, 5, "paper")
    assert mean_reward(smeared, 5) < mean_reward(generated, 5)
