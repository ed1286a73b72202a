"""TestBench, references and the judge's scores, on the miniature's cartoons and a made-up metadata file."""

import json
from dataclasses import replace

import pytest
from aiohttp import web
from support.judging import endpoint, saying

from disco_core.errors import DiscoError
from training.common.intervals import Estimate
from training.config.schema import JudgeConfig
from training.evaluate import testbench
from training.evaluate.compare import compare
from training.evaluate.compare.comparison import leads
from training.evaluate.generate import generate
from training.evaluate.options import CompareOptions, GenerateOptions, ScoreOptions
from training.evaluate.score import score

pytestmark = pytest.mark.evaluation

QUESTION = "Are they rowing? Choices: 0(No), 9(Yes), 4(Partially)."
ASKED, DRAWN, QUESTIONS = [[0, 1], [2, 3], [4, 5, 6]], [[1, 0], [3], [6, 4, 5]], [1, 1, 3]


@pytest.fixture
def options(tmp_path, cartoon, monkeypatch):
    monkeypatch.setattr(testbench, "SIMPLE_ITEMS", 2)
    (tmp_path / "pictures").mkdir()
    for member in range(7):
        cartoon([member]).save(tmp_path / f"face{member}.png")
    for index, members in enumerate(DRAWN):
        cartoon(members).save(tmp_path / "pictures" / f"{index}.png")
    items = [
        {"prompt": "Rowers", "people": [f"face{each}.png" for each in members], "vlm_questions": [QUESTION] * questions}
        for members, questions in zip(ASKED, QUESTIONS, strict=True)
    ]
    (metadata := tmp_path / "metadata.json").write_text(json.dumps(items))
    return ScoreOptions(tmp_path / "pictures", tmp_path / "scores", testbench=metadata, face_pack="mini", quality=())


def column(options, name):
    return [json.loads(row)["quality"].get(name) for row in (options.output / "images.jsonl").read_bytes().splitlines()]


def test_identity_similarity_ignores_order_and_counts_the_absent_as_zero(options, tmp_path, cartoon):
    summary = score(options := replace(options, references=tmp_path))
    assert column(options, "identity_similarity") == pytest.approx([1, 0.5, 1], abs=0.02)
    assert summary["count_accuracy"] == pytest.approx(200 / 3)
    assert [(part["tag"], part["pictures"]) for part in summary["by_tag"]] == [("simple", 2), ("complex", 1)]
    cartoon([20]).save(tmp_path / "face0.png")
    score(options)
    assert column(options, "identity_similarity")[0] < 0.75  # the cache knows a reference by its content


def test_a_faceless_or_missing_reference_is_named(options, tmp_path, cartoon):
    cartoon([]).save(tmp_path / "face3.png")
    with pytest.raises(DiscoError, match=r"No face was found in the reference .*face3"):
        score(replace(options, references=tmp_path))
    (tmp_path / "face5.png").unlink()
    with pytest.raises(DiscoError, match=r"face5\.png is missing"):
        score(replace(options, references=tmp_path))


def test_actions_leave_out_unreadable_answers_and_ask_nothing_twice(options, monkeypatch, capsys):
    monkeypatch.setenv("DISCO_JUDGE_KEY", key := "sk-test-0123456789")
    first = ["9", saying(None, refusal="No."), web.Response(status=429), "0", f"Your key is {key}", "4"]
    with endpoint(*first, "4", "9", "9", "9") as (url, got):
        options = replace(options, judge=JudgeConfig("judge", url))
        summary = score(options)
        assert summary["quality"] == {"action_simple": 10, "action_complex": 3}
        assert summary["answers"]["action_complex"] == {"asked": 3, "unreadable": 1}
        assert "Unreadable answers of 2, left out of simple actions: 1." in capsys.readouterr().out
        assert score(options) == summary and len(got) == len(first)
        assert not any(key.encode() in file.read_bytes() for file in options.output.iterdir())
        assert score(replace(options, ask_again=True))["quality"] == {"action_simple": 7.5, "action_complex": 10}


def test_body_types_give_the_share_of_pairs_that_are_alike(options, tmp_path):
    options = replace(options, testbench=None, people=2, cache=tmp_path / "cache")
    with endpoint("Ectomorph.", "I would rather not.", "mesomorph", "Endomorph", "Mesomorph") as (url, _):
        options = replace(options, judge=JudgeConfig("judge", url), body_types=True)
        score(options)
        score(replace(options, output=tmp_path / "again"))
    assert column(options, "body_type_similarity") == [None, None, pytest.approx(1 / 3)]
    compare(CompareOptions((options.output, tmp_path / "again"), tmp_path / "comparison"))
    table = (tmp_path / "comparison" / "comparison.md").read_text(encoding="utf-8")
    assert "better when lower" in table and "left out of body-type similarity: 2." in table


def test_the_lowest_similarity_leads():
    low, high = ({"clothing_similarity": Estimate(value, None, None)} for value in (0.2, 0.8))
    assert [leads("clothing_similarity", each, [low, high]) for each in (low, high)] == [True, False]


def test_generate_draws_the_prompts_for_score(options, tmp_path):
    generate(GenerateOptions(tmp_path / "drawn", testbench=options.testbench, steps=1))
    assert score(replace(options, folder=tmp_path / "drawn"))["measured"] == 3
    generate(GenerateOptions(tmp_path / "other", pictures=3, steps=1))
    with pytest.raises(DiscoError, match="not drawn with --testbench"):
        score(replace(options, folder=tmp_path / "other"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[", "Invalid JSON"),
        ("[]", "at least 1"),
        ('[{"prompt": "x", "people": [], "vlm_questions": []}]', "item 0, people"),
        ('[{"prompt": "x", "people": ["a"], "vlm_questions": ["Why?"]}]', "item 0, vlm_questions"),
    ],
)
def test_another_file_is_refused(tmp_path, text, cause):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(DiscoError, match=cause):
        testbench.read_testbench(tmp_path / "other.json")
