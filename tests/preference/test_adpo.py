import json
import math
import shutil
import zlib
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image
from support.assets import FACE_PACK
from support.critic import tiny_critic
from support.faces import group_picture
from support.families import source
from support.judging import answering
from support.quality import build_hpsv2
from support.runs import arguments, finish, parts_of, rows, run, started, weights

from disco_core.aspects import ASPECTS, Review
from disco_core.errors import DiscoError
from training import run as command
from training.common.labels import Label, write_labels
from training.mini.rater import MiniRater
from training.prompts import Prompt, write_prompts
from training.trainer.loop import Trainer

# Three pairs an update, so that one of two ranks has two and the other has one.
ADPO = (
    "mini-narrative --adpo.prompts 9 --adpo.noise-levels 2 --sampling.groups 6 --optimizer.updates 2 "
    "--adpo.round-epochs 2 --epochs 4 --checkpoints.minutes 0"
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run(tmp_path_factory.mktemp("adpo"), ADPO)


def prepared(folder, extra=""):
    trainer = parts_of(f"{ADPO} --adpo.candidates {folder / 'candidates'} {extra}", folder).trainer
    trainer.source.prepare()
    return trainer


def example_of(trainer):
    group = trainer.source.groups(0, [0])[0]
    ((_, example),) = trainer.objective.examples(group.rollouts, group.scores.result(), group.rng)
    return example


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "least"), [("adpo", 60), ("fast", 90)])
def test_unseen_characters_stay_different_people_and_nothing_else_falls(tmp_path, recipe, least):
    command.main(f"mini-narrative --recipe {recipe} --output {tmp_path} --seed 2".split())
    before, after = map(json.loads((tmp_path / "summary.json").read_text()).get, ("before", "after"))
    assert after["distinct_characters"] >= least and all(after[name] > before[name] for name in before)


def test_evaluation_analyses_each_scene_once(tmp_path, monkeypatch):
    validator = parts_of(ADPO, tmp_path).validator
    recogniser = validator.scorer.recogniser
    validator.test()  # from now on, the references' faces are known
    monkeypatch.setattr(recogniser, "analyse", analyse := Mock(wraps=recogniser.analyse))
    validator.test()
    assert sum(len(call.args[0]) for call in analyse.call_args_list) == validator.config.test_pictures


def test_the_run_says_how_many_pairs_survive(finished):
    first, pairs = rows(finished)[0], (finished / "pairs.jsonl").read_text().splitlines()
    assert first["pairs/possible"] == 90 > first["pairs/ordered"] >= first["pairs/kept"] == len(pairs) > 0
    assert all(gap > 0 for line in pairs for gap in json.loads(line)["gaps"].values())
    assert f"Training begins with {len(pairs)} of 90 pairs" in (finished / "report.html").read_text()


@pytest.mark.parametrize("with_a_lora", [False, True])
def test_the_reference_is_the_starting_model_and_an_update_favours_the_winner(tmp_path, finished, with_a_lora):
    start = f"--lora.start-from {finished / 'lora.safetensors'}" if with_a_lora else ""
    trainer = prepared(tmp_path, f"{start} --optimizer.learning-rate 1e-5")
    example = example_of(trainer)
    before = trainer.objective.losses(example)
    assert before["loss"].tolist() == pytest.approx([math.log(2)] * 2, abs=1e-4)
    trainer.learner.accumulate(before["loss"].mean())
    trainer.learner.step(progress=0.5)
    after = trainer.objective.losses(example)
    assert after["error_change/winner"].mean() < after["error_change/loser"].mean()
    assert after["loss"].mean() < before["loss"].mean()


def test_every_pair_is_used_before_any_is_used_again(tmp_path):
    trainer = prepared(tmp_path, "--adpo.round-epochs None")
    count = len(trainer.source.selection.pairs)
    seen = [trainer.source.groups(at // 6, [at % 6])[0].rollouts[0].final.flatten() for at in range(2 * count)]
    first, second = torch.stack(seen).split(count)
    assert len(first.unique(dim=0)) == count
    assert torch.equal(first.unique(dim=0), second.unique(dim=0))
    assert not torch.equal(first, second)


def test_every_prompt_gets_candidates_before_any_gets_more():
    source, asked = parts_of(ADPO).trainer.source, []
    for turn in range(len(source.prompts)):
        source.round, group = divmod(turn, source.config.adpo.prompts)
        asked.append(source.prompt(group))
    assert Counter(asked) == Counter(source.prompts)


def test_two_runs_that_start_on_one_empty_folder_do_not_mix_their_candidates(tmp_path):
    late = parts_of(f"{ADPO} --adpo.candidates {tmp_path / 'candidates'} --seed 1", tmp_path).trainer
    prepared(tmp_path)
    with pytest.raises(DiscoError, match="seed: was 0, now 1"):
        late.source.prepare()


def test_a_judge_that_cannot_be_read_stops_the_run_before_any_candidate_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(MiniRater, "review", lambda *asked: None)
    with pytest.raises(DiscoError, match="first answers"):
        run(tmp_path, ADPO)
    assert not (tmp_path / "candidates").exists()


def test_a_later_round_is_generated_by_the_lora_and_measured_against_it(tmp_path):
    trainer, seen = prepared(tmp_path), []
    for weights_now in (0.01, 0.01, 0.02):  # the last is a restart that learned something else
        trainer.learner.weights.fill_(weights_now)
        trainer.learner.adapter.install(trainer.learner.weights)
        trainer.source.round = 0
        group = trainer.source.groups(2, [0])[0]
        ((_, example),) = trainer.objective.examples(group.rollouts, group.scores.result(), group.rng)
        assert trainer.objective.losses(example)["loss"].tolist() == pytest.approx([math.log(2)] * 2, abs=1e-4)
        seen.append(trainer.source.candidates.latents(0))
    assert torch.equal(seen[0], seen[1]) and not torch.equal(seen[0], seen[2])


def test_a_later_round_without_a_winner_trains_nothing_and_the_run_goes_on(tmp_path, monkeypatch):
    trainer = prepared(tmp_path)
    monkeypatch.setattr(MiniRater, "review", lambda *asked: Review("Perfect.", 5))
    assert trainer.train_epoch(2)["gradient_norm"] == 0


def test_the_rate_warms_up_over_the_first_quarter(tmp_path):
    learner = prepared(tmp_path, "--optimizer.learning-rate 1e-3").learner
    rates = [learner.step(progress)["learning_rate"] for progress in (0, 0.125, 0.25, 0.9)]
    assert rates == pytest.approx([0, 5e-4, 1e-3, 1e-3])


@pytest.mark.slow
def test_two_ranks_with_unequal_shares_finish_with_one_rank_s_result(tmp_path, finished):
    with started("-m", "training.run", *arguments(tmp_path, f"{ADPO} --gpus 2")) as process:
        finish(process)
    assert rows(tmp_path)[0]["pairs/kept"] == rows(finished)[0]["pairs/kept"]
    assert torch.cosine_similarity(weights(tmp_path), weights(finished), dim=0) > 0.9999
    assert rows(tmp_path)[-1]["loss"] == pytest.approx(rows(finished)[-1]["loss"], rel=1e-2)


@pytest.mark.slow
def test_fast_on_two_ranks_has_one_rank_s_scales_and_result(tmp_path):
    options = "mini-narrative --recipe fast"
    with started("-m", "training.run", *arguments(tmp_path / "two", f"{options} --gpus 2")) as process:
        finish(process)
    run(tmp_path / "one", options)
    assert torch.cosine_similarity(weights(tmp_path / "one"), weights(tmp_path / "two"), dim=0) > 0.9999


def test_a_resumed_run_equals_an_unbroken_one_even_if_candidates_were_lost(tmp_path, finished, monkeypatch):
    train_epoch = Trainer.train_epoch

    def stop_in_the_last_epoch(trainer, epoch):
        if epoch == 3:
            raise DiscoError("stopped")
        return train_epoch(trainer, epoch)

    with monkeypatch.context() as patch, pytest.raises(DiscoError, match="stopped"):
        patch.setattr(Trainer, "train_epoch", stop_in_the_last_epoch)
        run(tmp_path, ADPO)
    lost = [*tmp_path.glob("*/group-*[02].*"), *tmp_path.glob("rounds/002/group-*[02].*")]
    assert len(lost) == 4
    for path in lost:
        path.unlink()
    run(tmp_path, ADPO)
    assert torch.equal(weights(tmp_path), weights(finished))
    assert rows(tmp_path)[-1]["loss"] == rows(finished)[-1]["loss"]


def test_with_no_pairs_it_stops_with_advice_and_the_next_try_reuses_the_candidates(tmp_path, capsys):
    with pytest.raises(DiscoError, match=r"No pair .* Lower it to"):
        run(tmp_path, f"{ADPO} --adpo.threshold 9")
    run(tmp_path, f"{ADPO} --adpo.prompts 10 --epochs 1")
    assert "Candidates for 10 prompts (9 reused)" in capsys.readouterr().out


def test_candidates_from_other_settings_or_cut_short_are_refused(tmp_path, finished):
    shutil.copytree(finished / "candidates", tmp_path / "candidates")
    with pytest.raises(DiscoError, match=r"(?s)other settings.*sampling\.steps: was 4, now 5"):
        prepared(tmp_path, "--sampling.steps 5")
    damaged = tmp_path / "candidates" / "group-000003.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-9])
    with pytest.raises(DiscoError, match=r"group-000003\.safetensors is damaged"):
        prepared(tmp_path)


def test_a_judge_that_mostly_cannot_be_read_gives_no_figure(tmp_path, monkeypatch):
    parts = parts_of(ADPO, tmp_path)
    review, answers = MiniRater.review, iter([False, True, True, True, False, False, True, False])
    monkeypatch.setattr(MiniRater, "review", lambda *asked: review(*asked) if next(answers) else None)
    assert parts.validator.test().metrics["unscored"] == 1
    with pytest.raises(DiscoError, match="Only 1 of 4 pictures"):
        parts.validator.test()


def test_a_critic_scores_in_place_of_the_panel(tmp_path):
    critic = tiny_critic(tmp_path / "critic")
    every_pair = "--adpo.no-dominance --adpo.threshold None --adpo.pairs-per-prompt None"
    trainer = prepared(
        tmp_path,
        f"--adpo.critic {critic} --adpo.prompts 1 {every_pair}",
    )
    raw = trainer.source.candidates.scores(0)
    assert np.allclose(trainer.source.selection.scores[0], raw - raw.mean(axis=0))
    assert len(trainer.source.selection.pairs) == 10
    examples = json.loads((tmp_path / "samples" / "examples" / "pictures.json").read_text())
    assert len(examples) == 12 and all(each["scores"].keys() > {*ASPECTS, "face_identity"} for each in examples)
    totals = np.reshape([sum(each["scores"][aspect] for aspect in ASPECTS) for each in examples], (6, 2))
    assert (totals[:, 0] > totals[:, 1]).sum() >= 5  # they are stored in half precision


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("mini --recipe adpo", "reference"),
        ("flux2-klein --recipe adpo", "training.prompts narrative"),
        ("mini-narrative --quality.model None", "--quality.model"),
        ("mini-narrative --adpo.beta-range 0.9", "negative"),
        ("mini-narrative --recipe fast --objective sft", "grpo or adpo"),
        ("mini-narrative --recipe fast --adpo.pairs train.jsonl", "needs --recipe adpo"),
        ("mini-narrative --adpo.aspects", "at least one aspect"),
    ],
)
def test_a_run_that_cannot_work_is_refused_at_once(tmp_path, options, cause):
    with pytest.raises(DiscoError, match=cause):
        command.main([*options.split(), "--output", str(tmp_path), "--dry-run"])


@pytest.mark.families
def test_klein_trains_on_arcface_hps_and_an_endpoint(tmp_path, tmp_path_factory):
    """Its random weights draw no faces, so identity ties until it is left out."""

    async def answer(body):
        return f"Critique: Fair.\nScore: {1 + zlib.crc32(str(body).encode()) % 400 / 100:.2f}"

    def scenes_of(reference):
        Image.fromarray(reference.numpy()).save(tmp_path / "man.png")
        write_prompts(tmp_path / "story.jsonl", [Prompt("A man reads", 1, references=("man.png",))])

    with answering(answer) as (url, asked):
        options = (
            f"flux2-klein-base --recipe adpo --model.source {source(tmp_path_factory, 'flux2-klein-base')} "
            "--model.text-tokens 32 --model.reference-size 64 --sampling.size 32 --evaluation.size 32 --lora.rank 2 "
            f"--prompts.file {tmp_path}/story.jsonl --evaluation.prompts {tmp_path}/story.jsonl "
            f"--faces.pack {FACE_PACK} --faces.mode paper --quality.folder {build_hpsv2(tmp_path / 'hps')} "
            f"--adpo.judge.model judge --adpo.judge.url {url} --adpo.prompts 2 --optimizer.updates 2 --epochs 1 "
            "--memory-gb 24 --model.precision fp32"
        )
        scenes_of(torch.zeros(64, 64, 3, dtype=torch.uint8))
        with pytest.raises(DiscoError, match=r"No face was found in .*man\.png"):
            run(tmp_path / "run", options)
        assert not asked
        scenes_of(group_picture([0], 256, 256, 160))
        with pytest.raises(DiscoError, match="tie on identity_consistency"):
            run(tmp_path / "run", options)
        run(tmp_path / "run", f"{options} --adpo.aspects prompt_following visual_quality --adpo.threshold None")
        run(tmp_path / "dry", f"{options} --dry-run")
        pictures = (tmp_path / "run" / "samples" / "before" / "0.png", tmp_path / "man.png")
        label = Label(ASPECTS[2], "A man", 1, pictures[1:], pictures, (None,) * 2, (None,) * 2, 1, "person", "me")
        write_labels(tmp_path / "train.jsonl", [label])
        run(tmp_path / "labelled", f"{options} --prompts.file None --adpo.pairs {tmp_path}/train.jsonl")
    assert rows(tmp_path / "labelled")[-1]["gradient_norm"] > 0
    assert rows(tmp_path / "run")[-1]["gradient_norm"] > 0
    assert list(json.loads((tmp_path / "run" / "summary.json").read_text())["after"]) == [*ASPECTS, "likeness"]
