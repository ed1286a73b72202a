import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.runs import parts_of

from disco_core.errors import DiscoError
from training.config.schema import GrpoConfig
from training.objectives import Scores
from training.objectives.grpo import Grpo, advantages
from training.prompts import Prompt
from training.session.smoke_test import smoke_test


def first_examples(trainer, rewards=None):
    group = trainer.source.groups(0, [0])[0]
    rewards = group.scores.result().rewards if rewards is None else np.array(rewards, float)
    return trainer.objective.examples(group.rollouts, Scores(rewards, {}), group.rng)


def test_advantages_by_hand():
    assert advantages(np.array([1.0, 3.0])) == pytest.approx([-1 / 1.0001, 1 / 1.0001])
    assert advantages(np.array([0.0] * 99 + [1.0])).max() == 5
    assert advantages(np.full(21, 0.3)) == pytest.approx(0, abs=1e-9)


@given(st.integers(2, 50), st.floats(0, 1), st.integers(0, 99), st.data())
def test_a_window_is_whole_and_never_holds_the_last_step(steps, reach, seed, data):
    window = data.draw(st.integers(1, steps - 1))
    grpo = Grpo(None, None, GrpoConfig(window=window, window_reach=reach))
    noisy = grpo.exploration(steps, np.random.default_rng(seed)).steps
    assert len(noisy) == window
    assert noisy.stop <= min(steps - 1, max(window, round(reach * steps)))


def test_the_paper_trains_all_steps_but_the_last():
    assert Grpo(None, None, GrpoConfig()).exploration(14, np.random.default_rng()).steps == range(13)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_the_ratio_is_one_before_an_update_and_not_after(recipe, precision):
    trainer = parts_of(f"--recipe {recipe} --model.precision {precision}").trainer
    examples = [example for _, example in first_examples(trainer)]
    for losses in map(trainer.objective.losses, examples):
        assert losses["ratio_error"].max() == losses["kl"].max() == 0
        trainer.learner.accumulate(losses["loss"].mean())
    trainer.learner.step(0)
    for losses in map(trainer.objective.losses, examples):
        assert losses["ratio_error"].max() > 0
        assert losses["kl"].min() > 0


def test_an_update_makes_the_rewarded_picture_more_likely():
    trainer = parts_of("--sampling.micro-batch 5 --optimizer.learning-rate 1e-4").trainer
    (_, example), *_ = first_examples(trainer, [0, 0, 1, 0, 0])
    trainer.learner.accumulate(trainer.objective.losses(example)["loss"].mean())
    trainer.learner.step(0)
    rollout, move, _ = example
    gain = trainer.objective.recompute_transition(rollout, move).log_prob(move.next_latents) - move.log_prob
    assert gain.argmax() == 2
    assert gain[2] > 0


def test_equal_rewards_give_a_finite_loss_on_every_step():
    trainer = parts_of("--recipe paper").trainer
    examples = first_examples(trainer, [0.5] * 5)
    assert all(trainer.objective.losses(example)["loss"].abs().max() == 0 for _, example in examples)
    assert sum(weight for weight, _ in examples) == pytest.approx(1)


def test_start_up_refuses_a_model_whose_ratio_is_not_one():
    trainer = parts_of().trainer
    trainer.source.sampler.policy.transformer.train().transformer_blocks[0].ff.net[1].p = 0.3
    with pytest.raises(DiscoError, match="ratio must be 1"):
        smoke_test(trainer, [Prompt("Two", 2)])


def test_a_card_that_is_too_small_gets_checkpointing_unless_that_is_ruled_out():
    def on_a_small_card(setting):
        trainer = parts_of(f"--model.gradient-checkpointing {setting}").trainer

        def overflow(transformer, arguments):
            if torch.is_grad_enabled() and not transformer.is_gradient_checkpointing:
                raise torch.OutOfMemoryError

        trainer.source.sampler.policy.transformer.register_forward_pre_hook(overflow)
        smoke_test(trainer, [Prompt("Two", 2)])
        return trainer.source.sampler.policy.transformer.is_gradient_checkpointing

    assert on_a_small_card(None)
    with pytest.raises(DiscoError, match="out of memory"):
        on_a_small_card(False)


@pytest.mark.gpu
@pytest.mark.slow
def test_the_ratio_is_one_in_bf16_under_compile():
    trainer = parts_of("--model.compile --model.precision bf16 --sampling.micro-batch 5").trainer
    assert all(trainer.objective.losses(example)["ratio_error"].max() == 0 for _, example in first_examples(trainer))


def test_no_two_trajectories_are_alike_and_a_rerun_is_identical():
    trainer = parts_of().trainer

    def finals():
        groups = [trainer.source.groups(epoch, [index])[0] for epoch in range(2) for index in range(2)]
        return torch.cat([rollout.final for group in groups for rollout in group.rollouts]).flatten(1)

    assert torch.pdist(finals()).min() > 1
    assert torch.equal(finals(), finals())


def test_the_micro_batch_changes_no_gradient():
    gradients = []
    for micro_batch in (2, 5):
        trainer = parts_of(f"--sampling.micro-batch {micro_batch}").trainer
        for weight, example in first_examples(trainer):
            trainer.learner.accumulate(weight * trainer.objective.losses(example)["loss"].mean())
        gradients.append(trainer.learner.gradient)
    assert (gradients[0] - gradients[1]).norm() < 1e-2 * gradients[0].norm()


def test_sft_imitates_the_best_picture():
    trainer = parts_of("--recipe sft").trainer
    best = trainer.source.groups(0, [0])[0].rollouts[1].final[0]
    examples = first_examples(trainer, [0, 0, 0, 1, 0])
    assert all(torch.equal(example.clean, best) for _, example in examples)
    losses = []
    for _ in range(5):
        loss = sum(weight * trainer.objective.losses(example)["loss"].mean() for weight, example in examples)
        trainer.learner.accumulate(loss)
        trainer.learner.step(0)
        losses.append(loss.item())
    assert losses[-1] < losses[0]


def test_a_nan_skips_the_update_and_a_streak_of_them_stops_the_run():
    learner = parts_of().trainer.learner
    before = learner.weights.clone()
    for _ in range(4):
        learner.gradient[0] = math.nan
        assert learner.step(0)["skipped_updates"] == 1
    assert torch.equal(learner.weights, before)
    learner.gradient[0] = math.inf
    with pytest.raises(DiscoError, match="5 updates in a row"):
        learner.step(0)


def test_the_average_trails_the_weights_by_its_decay():
    learner = parts_of("--optimizer.ema 0.75").trainer.learner
    before = learner.weights.clone()
    learner.gradient.fill_(1)
    learner.step(0)
    assert torch.allclose(learner.ema_weights, 0.75 * before + 0.25 * learner.weights, atol=1e-7)


@pytest.mark.parametrize(("weight", "passes"), [(0, 1), (0.01, 2)])
def test_the_base_model_runs_only_for_a_kl_term(weight, passes):
    trainer, calls = parts_of(f"--grpo.kl-weight {weight}").trainer, []
    (_, example), *_ = first_examples(trainer)
    trainer.source.sampler.policy.transformer.register_forward_pre_hook(lambda *_: calls.append(1))
    trainer.objective.losses(example)
    assert len(calls) == passes == sum(trainer.objective.passes(4, 5)) / 2


def test_an_epochs_prompts_are_encoded_together_and_each_group_gets_its_own(monkeypatch):
    trainer, batches = parts_of("--sampling.groups 4 --evaluation.micro-batch 4").trainer, []
    policy = trainer.source.sampler.policy
    alone, encoder = [trainer.source.groups(0, [index])[0] for index in range(4)], policy.text_encoder
    monkeypatch.setattr(policy, "text_encoder", lambda prompts: batches.append(len(prompts)) or encoder(prompts))
    for single, together in zip(alone, trainer.source.groups(0, range(4)), strict=True):
        assert torch.equal(single.rollouts[0].final, together.rollouts[0].final)
    trainer.train_epoch(0)
    assert batches == [4, 4]


def test_start_up_checks_the_ratio_with_a_lora_that_has_an_effect():
    trainer = parts_of().trainer
    layer = next(module for module in trainer.source.sampler.policy.transformer.modules() if hasattr(module, "lora_B"))
    generator = torch.Generator().manual_seed(0)
    next(iter(layer.lora_B.values())).register_forward_hook(
        lambda *call: call[2] * 1e4 * torch.randn(call[2].shape, generator=generator)
    )
    before = trainer.learner.weights.clone()
    with pytest.raises(DiscoError, match="ratio must be 1"):
        smoke_test(trainer, [Prompt("Two", 2)])
    assert torch.equal(trainer.learner.weights, before)
