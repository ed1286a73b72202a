"""`--recipe fast` on prompts with references."""

import json

import numpy as np
import pytest
from support.runs import parts_of, rows, run

from disco_core.aspects import ASPECTS
from training.config.parsing import parse
from training.config.schema import AdpoConfig
from training.prompts import Prompt, write_prompts
from training.scorers import FaceSpec
from training.tasks import make_task
from training.tasks.characters.online import AspectReward, OnlineTask


@pytest.fixture
def story(tmp_path):
    write_prompts(tmp_path / "story.jsonl", [Prompt("A man reads", 1, references=("man.png",))])
    return f"flux2-klein --prompts.file {tmp_path}/story.jsonl"


@pytest.mark.parametrize(
    ("options", "is_online"),
    [
        ("", True),
        ("--objective grpo", True),
        ("--no-known-characters", False),
        ("--reward.weights.count 2", False),
        ("--recipe paper", False),
    ],
)
def test_references_choose_the_three_aspects_unless_the_command_asks_for_discos_reward(story, options, is_online):
    config = parse(f"{story} {options}".split())
    assert isinstance(make_task(config), OnlineTask) == is_online
    assert (config.objective == "direct") == (config.recipe == "fast" and not is_online)


@pytest.mark.parametrize("recipe", ["adpo", "fast"])
def test_identity_alone_loads_no_judge_and_no_quality_model(story, recipe):
    line = f"{story} --recipe {recipe} --adpo.aspects identity_consistency"
    task = make_task(parse(line.split()))
    task.check([])
    assert list(map(type, task.scorer_specs)) == [FaceSpec]
    assert len(make_task(parse(f"{line} --adpo.judge.model mine".split())).scorer_specs) == 2


def test_each_aspect_counts_in_its_own_spread_and_an_unread_score_is_average():
    spreads = {f"spread/{aspect}": spread for aspect, spread in zip(ASPECTS, (1, 0.1, 7), strict=True)}
    scores = np.array([[1, 0.2, 7], [3, 0.8, 7], [np.nan, 0.5, 14]])
    rewards = AspectReward(None, AdpoConfig(identity_weight=2), spreads).combine(scores).rewards
    assert rewards == pytest.approx([1 + 4 + 1, 3 + 16 + 1, 2 + 10 + 2])


def test_a_run_reports_the_aspects_with_intervals_and_shows_what_it_rewards(tmp_path, monkeypatch):
    options = "mini-narrative --recipe fast --adpo.aspects identity_consistency visual_quality --adpo.judge.model None"
    run(tmp_path, options)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert list(summary["after"]) == [*ASPECTS[1:], "likeness", "distinct_characters", "passed"]
    assert summary["after"]["identity_consistency"] < summary["after"]["likeness"]  # blends cost
    assert all(low <= summary["after"][name] <= high for name, (low, high) in summary["intervals"]["after"].items())
    assert rows(tmp_path)[-1]["gradient_norm"] > 0 < rows(tmp_path)[-1]["reward/identity_consistency"]
    examples = json.loads((tmp_path / "samples" / "examples" / "pictures.json").read_text())
    winners, losers = np.reshape([each["scores"]["identity_consistency"] for each in examples], (6, 2)).T
    assert winners.mean() > losers.mean() and (tmp_path / "report.html").read_text().count(">Winner<") == 6
    source = parts_of(options, tmp_path).trainer.source
    monkeypatch.setattr(source.reward.scorer, "aspects", None)
    assert source.prepare().items() < rows(tmp_path)[0].items() and len(source.reward.spreads) == 2
