"""Direct gradients: the faces' loss on real faces, and the objective on every family."""

import shlex
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.assets import FACE_PACK
from support.faces import analyser, group_picture
from support.families import drawn, loaded, seeded
from torchvision.transforms.functional import gaussian_blur

from disco_core.rewards import RewardWeights
from training.common.ranks import Ranks
from training.config.parsing import parse
from training.config.schema import DirectConfig
from training.objectives import Scores
from training.objectives.direct import Direct
from training.objectives.face_loss import FaceLoss
from training.policies.adapter import Adapter
from training.prompts import Prompt
from training.tasks.disco import FreshGroups
from training.trainer.curriculum import Curriculum
from training.trainer.groups import Sampler
from training.trainer.learner import Learner
from training.trainer.loop import Trainer

PROMPT = Prompt("Two", 2)


def face_loss(pictures, intra=0.0, group=0.0, damage=0.0):
    """The first picture's loss, and its gradient."""
    pixels = (pictures[0] / 255).requires_grad_()
    measure = FaceLoss(str(FACE_PACK), torch.device("cpu"), RewardWeights(intra, group), damage)
    loss = measure(pixels, 0, analyser()(pictures), np.random.default_rng(0))
    return loss.item(), torch.autograd.grad(loss, pixels)[0]


def row(*players):
    return group_picture(players, 160, 480)


def test_clones_cost_and_the_gradient_parts_them():
    clones = row(0, 0, 9)
    clones[:, :160] = clones[:, :160].flip(1)  # an exact copy is at the top of the cosine, where it has no slope
    loss, gradient = face_loss([clones], intra=1)
    assert loss > 1.2 and face_loss([row(0, 3, 9)], intra=1)[0] < 0.5
    nudged = (clones - 3 * gradient.sign()).clamp(0, 255).byte()
    before, after = (analyser()([picture])[0].embeddings for picture in (clones, nudged))
    assert after[0] @ after[1] < before[0] @ before[1] - 0.2


def test_a_face_that_another_image_repeats_is_pushed():
    loss, gradient = face_loss([row(0, 3, 9), row(3, 5, 6)], group=1)
    assert loss > 0.5 and [bool(third.any()) for third in gradient.chunk(3, dim=1)] == [False, True, False]


def test_a_smeared_face_costs_more_than_a_whole_one():
    whole = row(0, 3, 9)
    smeared = whole.clone()
    smeared[:, 160:320] = gaussian_blur(whole.permute(2, 0, 1), 29, 4.5).permute(1, 2, 0)[:, 160:320]
    assert face_loss([smeared], damage=1)[0] > face_loss([whole], damage=1)[0] + 3


@given(st.integers(1, 50), st.integers(1, 50), st.integers(0, 99))
def test_the_trained_steps_are_spread_over_the_schedule(steps, trained, seed):
    exploration = Direct(None, None, DirectConfig(trained), None).exploration(steps, np.random.default_rng(seed))
    assert not exploration.steps and len(set(exploration.kept)) == min(trained, steps)
    gaps = [later - earlier for earlier, later in pairwise([-1, *exploration.kept, steps])]
    assert 0 < min(gaps) <= max(gaps) <= 2 * -(-steps // trained)


def redness(pixels):
    return (pixels[..., 0].float() - pixels[..., 2].float()).mean(dim=(-1, -2))


def with_faces(images, prompt):
    return Scores(np.zeros(len(images)), {}, [["a face"]] * len(images))


def trainer_of(tmp_path_factory, preset):
    short = "--sampling.groups 1 --sampling.group-size 8 --sampling.micro-batch 8 --sampling.size 16 --sampling.steps 4"
    rate = "--optimizer.learning-rate 1e-2 --optimizer.warmup-share 0 --lora.rank 4 --lora.alpha 8"
    config = parse(shlex.split(f"{preset} --recipe fast {short} {rate} --trackers"))
    policy, ranks = loaded(tmp_path_factory, preset, text_tokens=8), Ranks()
    adapter = Adapter(policy.transformer, policy.lora_targets, config.lora)
    objective = Direct(policy, adapter, config.direct, lambda pixels, *_: -redness(pixels))
    source = FreshGroups(Sampler(config, policy, objective, with_faces), Curriculum([PROMPT], config.prompts))
    learner = Learner(adapter, adapter.starting_weights(seeded(0)[0]), config.optimizer, ranks)
    return Trainer(config, ranks, source, objective, learner)


@pytest.mark.families
@pytest.mark.parametrize("preset", ["flux-dev", "z-image-turbo", "flux2-klein"])
def test_a_pixel_reward_rises_on_other_seeds(tmp_path_factory, preset):
    trainer = trainer_of(tmp_path_factory, preset)

    def rewards():
        return redness(torch.from_numpy(drawn(trainer.objective.policy, [PROMPT], *range(32), size=16, steps=4)))

    before = rewards()
    for epoch in range(8):
        trainer.train_epoch(epoch)
    gain = rewards() - before
    assert gain.mean() > 3 * gain.std() / len(gain) ** 0.5


@pytest.mark.families
def test_sampled_reference_passes_keep_the_expected_loss(tmp_path_factory):
    trainer = trainer_of(tmp_path_factory, "flux-dev")
    trainer.train_epoch(0)
    (group,) = trainer.source.groups(1, [0])
    (_, example), *_ = trainer.objective.examples(group.rollouts, group.scores.result(), group.rng)
    drawn_one, left_out = (trainer.objective.losses(example._replace(has_reference=each)) for each in (True, False))
    assert drawn_one["kl"].min() > 0 and "kl" not in left_out
    expected = left_out["loss"] + trainer.config.direct.kl_weight * drawn_one["kl"]
    torch.testing.assert_close(0.25 * drawn_one["loss"] + 0.75 * left_out["loss"], expected)


@pytest.mark.families
def test_a_reward_without_a_gradient_draws_the_early_steps_towards_the_better_image(tmp_path_factory):
    trainer = trainer_of(tmp_path_factory, "flux-dev")
    (group,), policy = trainer.source.groups(0, [0]), trainer.objective.policy
    (_, first), *_, (_, last) = trainer.objective.examples(
        group.rollouts, Scores(np.eye(8)[2], {}, [[]] * 8), group.rng
    )
    assert not trainer.objective.losses(last)["loss"].any()

    def misses(rollout=first.rollout):
        predicted = rollout.kept[0] - policy.velocity(rollout.kept[0], 1.0, rollout.condition)
        return (predicted - rollout.final).flatten(1).norm(dim=1).detach()

    before = misses()
    trainer.learner.accumulate(trainer.objective.losses(first)["loss"].mean())
    trainer.learner.step(0)
    assert (misses() - before).argmin() == 2
