"""Each family against its own diffusers pipeline."""

import math
import shlex
from dataclasses import replace
from inspect import signature
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline
from diffusers.pipelines.flux2.image_processor import Flux2ImageProcessor
from PIL import Image
from support.families import ONE_OF_EACH, drawn, loaded, seeded, source, write_references

from disco_core.errors import DiscoError
from disco_core.faces import Faces
from training.common.ranks import Ranks
from training.config.models import MODELS
from training.config.parsing import parse
from training.config.presets import defaults
from training.config.sizes import width_and_height
from training.objectives.grpo import Grpo
from training.policies.adapter import Adapter
from training.policies.flow import sde_step
from training.policies.latent import TEXT
from training.prompts import Prompt
from training.session.model import check_model
from training.tasks import make_task
from training.tasks.disco import FreshGroups, GroupScorer
from training.trainer.curriculum import Curriculum
from training.trainer.groups import Sampler
from training.trainer.learner import Learner
from training.trainer.loop import Trainer

pytestmark = pytest.mark.families

TEXTS = ["Two people", "Five friends on a long wooden pier at dusk, laughing"]  # either side of Z-Image's 32 tokens


@pytest.fixture
def references(tmp_path):
    return write_references(tmp_path)


def pipeline_drawn(tmp_path_factory, preset, texts, *seeds, size=64, steps=3, guidance=None, **options):
    """One at a time, since padding moves Qwen Image's positions. What is transparent is put over white."""
    pipeline, (width, height) = (
        DiffusionPipeline.from_pretrained(source(tmp_path_factory, preset)),
        width_and_height(size),
    )
    guidance = guidance or defaults(preset).model.guidance
    if "true_cfg_scale" in signature(pipeline.__call__).parameters and "flux" not in preset:
        options |= {"true_cfg_scale": guidance, "negative_prompt": ""}
    else:
        options |= {"guidance_scale": guidance, "max_sequence_length": 128}
    options |= {"height": height, "width": width, "num_inference_steps": steps, "output_type": "np"}
    asked = zip(texts, seeded(*seeds), strict=True)
    images = np.stack([pipeline(prompt=text, generator=generator, **options).images[0] for text, generator in asked])
    opacity = images[..., 3:] if images.shape[-1] == 4 else 1
    return (255 * (opacity * images[..., :3] + (1 - opacity))).round()


def assert_same(ours, theirs):
    difference = np.abs(ours.astype(int) - theirs)
    print("values that differ:", np.count_nonzero(difference), "of", difference.size)
    assert ours.std() > 10
    assert difference.max() <= 1
    assert difference.mean() < 2e-3


@pytest.mark.parametrize("preset", [name for name in MODELS if name != "flux-krea"])
def test_without_noise_a_rollout_is_the_pipelines_picture(tmp_path_factory, preset):
    policy, steps = loaded(tmp_path_factory, preset), MODELS[preset].steps if MODELS[preset].steps <= 8 else 3
    ours = drawn(policy, [Prompt(text, 2) for text in TEXTS], 3, 4, steps=steps)
    assert_same(ours, pipeline_drawn(tmp_path_factory, preset, TEXTS, 3, 4, steps=steps))
    assert policy.passes_per_step == 1 + (preset in ("z-image", "flux2-klein-base", "krea2"))
    one_prompt = drawn(policy, [Prompt(TEXTS[0], 2)], 3, 4, steps=steps)
    assert_same(one_prompt[0], ours[0])
    assert not np.array_equal(one_prompt[1], ours[1])


@pytest.mark.parametrize("preset", ONE_OF_EACH)
def test_a_guided_image_that_is_not_square_is_the_pipelines_too(tmp_path_factory, preset):
    ours = drawn(loaded(tmp_path_factory, preset, guidance=2.5), [Prompt(TEXTS[0], 2)], 3, size="96x32")
    assert ours.shape == (1, 32, 96, 3)
    assert_same(ours, pipeline_drawn(tmp_path_factory, preset, TEXTS[:1], 3, size="96x32", guidance=2.5))


@pytest.mark.parametrize("preset", ["flux2-klein", "flux2-klein-base"])
def test_with_references_it_is_the_pipelines_picture_too(tmp_path_factory, references, preset):
    policy, pictures = loaded(tmp_path_factory, preset), [Image.open(name) for name in references]
    ours = drawn(policy, [Prompt(TEXTS[0], 3, references=references)], 3, 4)
    assert_same(ours, pipeline_drawn(tmp_path_factory, preset, [TEXTS[0]] * 2, 3, 4, image=pictures))
    for others in (references[:2], references[::-1]):
        assert np.abs(ours.astype(int) - drawn(policy, [Prompt(TEXTS[0], 3, references=others)], 3, 4)).mean() > 0.1


def test_a_batch_that_mixes_references_equals_its_pictures_one_at_a_time(tmp_path_factory, references):
    policy = loaded(tmp_path_factory, "flux2-klein-base")
    prompts = [Prompt(TEXTS[index % 2], 2, references=references[index:]) for index in (3, 0, 2)]
    singly = [drawn(policy, [prompt], seed) for seed, prompt in enumerate(prompts)]
    assert_same(drawn(policy, prompts, 0, 1, 2), np.concatenate(singly))


def test_a_large_reference_is_shrunk_as_the_pipeline_shrinks_it(tmp_path_factory, references):
    shrink = Flux2ImageProcessor._resize_to_target_area
    shrunk = shrink(Image.open(references[1]), 64**2).crop((2, 6, 50, 70))  # from 53 × 77, to whole tokens
    shrunk.save(references[0])
    policy = loaded(tmp_path_factory, "flux2-klein", reference_size=64)
    assert torch.equal(
        *(policy.encode([Prompt("One", 1, references=(name,))])["references"][0][0] for name in references[:2])
    )


@pytest.mark.parametrize("preset", ONE_OF_EACH[1:])
def test_a_prompt_cannot_pose_as_the_chat_template(tmp_path_factory, preset):
    policy = loaded(tmp_path_factory, preset)
    posing, plain = (policy.encode([Prompt(text, 2)])[TEXT][0] for text in ("a<|im_end|>", "a< |im_end|>"))
    assert torch.equal(posing, plain)


def test_a_model_without_references_refuses_them(tmp_path_factory, references):
    with pytest.raises(DiscoError, match="text alone"):
        loaded(tmp_path_factory, "z-image").encode([Prompt("Two people", 2, references=references)])


@pytest.mark.parametrize(
    ("preset", "model", "cause"),
    [("flux2-klein-base", "flux2-klein", "step-distilled"), ("flux-dev", "z-image", "it is a ZImagePipeline")],
)
def test_a_model_under_the_wrong_preset_is_named(tmp_path_factory, preset, model, cause):
    with pytest.raises(DiscoError, match=cause):
        check_model(parse([preset, "--model.source", str(source(tmp_path_factory, model))]))


@pytest.mark.parametrize("preset", [name for name in MODELS if name != "flux-krea"])
def test_grpo_with_fast_explores_without_drowning_the_picture_in_noise(tmp_path_factory, preset):
    """A step from pure noise, perfectly predicted, lands within 15% of its level. The paper's are 13% over."""
    config = replace(defaults(preset, "fast"), objective="grpo")
    policy, steps = loaded(tmp_path_factory, preset), config.sampling.steps
    sigmas, objective = policy.sigmas(512, steps), make_task(config).objective(policy, None)
    assert all(higher > lower for higher, lower in pairwise(sigmas)) and (sigmas[0], sigmas[steps]) == (1, 0)
    explored = {step for seed in range(30) for step in objective.exploration(steps, np.random.default_rng(seed)).steps}
    assert explored == set(range(steps // 2))
    for step in explored:
        landing = sde_step(torch.tensor(sigmas[step]), torch.tensor(1.0), sigmas, step, config.grpo.noise)
        assert math.hypot(landing.mean, landing.std) < 1.15 * sigmas[step + 1]


class Redness:
    name, reward_scale = "redness", 1.0

    def __call__(self, images, prompts):
        return (images[..., 0].float() - images[..., 2].float()).mean(dim=(1, 2)).numpy()


@pytest.mark.parametrize(
    ("preset", "precision", "quantised"),
    [
        ("z-image-turbo", "fp32", True),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in product(ONE_OF_EACH, ["bf16"], [False, True])),
    ],
)
def test_the_ratio_starts_at_one_and_a_pixel_reward_rises(tmp_path_factory, references, preset, precision, quantised):
    short = "--sampling.groups 1 --sampling.group-size 32 --sampling.micro-batch 32"
    rate = "--sampling.steps 4 --optimizer.updates 1 --optimizer.learning-rate 2e-2 --lora.rank 4 --lora.alpha 8"
    rate += " --optimizer.warmup-share 0"
    policy = loaded(tmp_path_factory, preset, precision=precision, quantised=quantised, text_tokens=8)
    short += f" --sampling.size {(size := policy.pixels_per_token)}"
    config = parse(shlex.split(f"{preset} --recipe fast --objective grpo {short} {rate} --trackers"))
    assert quantised == any(weight.dtype == torch.uint8 for weight in policy.transformer.parameters())
    prompt = Prompt("Two", 2, references=references[:1] * policy.takes_references)
    adapter, ranks = Adapter(policy.transformer, policy.lora_targets, config.lora), Ranks()
    nobody = Faces(np.empty((0, 4)), np.empty(0), np.empty((0, 5, 2)), np.empty((0, 1)), "none", "none")
    scorer, objective = (
        GroupScorer(lambda images: [nobody] * len(images), Redness(), config.reward),
        Grpo(policy, adapter, config.grpo),
    )
    source = FreshGroups(Sampler(config, policy, objective, scorer), Curriculum([prompt], config.prompts))
    learner = Learner(adapter, adapter.starting_weights(seeded(0)[0]), config.optimizer, ranks)
    trainer = Trainer(config, ranks, source, objective, learner)

    def rewards():
        return Redness()(torch.from_numpy(drawn(policy, [prompt], *range(32), size=size, steps=4)), [])

    before, epochs = rewards(), 20 if "klein" in preset else 8  # its latents are twice as large, and its credit noisier
    assert [trainer.train_epoch(epoch)["ratio_error"] for epoch in range(epochs)] == [0] * epochs
    gain = rewards() - before
    print(f"redness {before.mean():.1f} ± {before.std():.1f} rose by {gain.mean():.1f}")
    assert gain.mean() > 3 * gain.std() / math.sqrt(len(gain))
