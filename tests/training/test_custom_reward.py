"""A reward of the user's own, from the manual's example on."""

import json
import re
from contextlib import contextmanager
from operator import itemgetter

import numpy as np
import pytest
import torch
from support.assets import ROOT
from support.faces import analyser, group_picture
from support.quality import serving
from support.runs import arguments, finish, rows, run, saved_epochs, started, weights

from disco_core.errors import DiscoError
from training.common.custom import load_custom
from training.evaluate.__main__ import main as evaluate
from training.run import main
from training.serve.client import RemoteCustom
from training.serve.server import create_custom_app

MANUAL = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The manual's two files, in the working directory."""
    for name in ("warmth.py", "warmth.toml"):
        (tmp_path / name).write_text(re.search(rf"^# {name}\n(.*?)^```", MANUAL, re.S | re.M)[1])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def configured(folder, code, **settings):
    (folder / "own.py").write_text(code)
    reward = {"function": f"{folder / 'own.py'}:own", **settings}
    (folder / "own.json").write_text(json.dumps({"reward": {"custom": {"mine": reward}}}))
    return f"--config {folder / 'own.json'}"


@contextmanager
def served(address):
    with started("-m", "training.serve", "--reward", address, "--port", 0) as server:
        yield next(line for line in server.stdout if line.startswith("Serving")).split()[-1]


def test_the_manuals_example_is_weighted_logged_and_charted(example, capsys):
    folder = run(example / "run", "--config warmth.toml", curves=True)
    assert f"Executing {example / 'warmth.py'}, for the reward warmth." in capsys.readouterr().out
    config, row = json.loads((folder / "config.json").read_text())["reward"], rows(folder)[1]
    built_in = sum(weight * row.get(f"reward/{term}", 0) for term, weight in config["weights"].items())
    assert row["reward"] == pytest.approx(built_in + config["custom"]["warmth"]["weight"] * row["reward/warmth"])
    assert (folder / "report.html").read_text().count("<!-- warmth -->") == 3  # the charts' legends


@pytest.mark.slow
def test_the_manuals_example_rises_as_written_and_keeps_the_people(example):
    main(["--config", "warmth.toml"])
    before, after = itemgetter("before", "after")(json.loads((example / "runs/mini-fast-0/summary.json").read_text()))
    assert after["reward/warmth"] > before["reward/warmth"] + 0.02 and after["passed"] > before["passed"]


@pytest.mark.slow
def test_two_ranks_and_a_server_train_the_same_lora(example):
    options = configured(example, "def own(images, prompts, faces): return [len(each) for each in faces]", weight=-1)
    alone = run(example / "alone", f"{options} --epochs 1")
    with served(f"{example / 'own.py'}:own") as url:
        configured(example, "raise SystemExit", weight=-1, servers=[url])
        command = arguments(example / "two", f"{options} --epochs 1 --gpus 2")
        with started("-m", "training.run", *command) as two:
            assert "Executing" not in finish(two)
    assert rows(example / "two")[1]["reward/mine"] == rows(alone)[1]["reward/mine"] > 0
    torch.testing.assert_close(weights(example / "two"), weights(alone), atol=1e-4, rtol=0)


def test_a_run_asks_its_server_and_does_not_execute_the_file(tmp_path):
    configured(tmp_path, "def own(images, prompts, faces): return [7] * len(images)")
    with serving(create_custom_app(load_custom("own", f"{tmp_path / 'own.py'}:own"))) as url:
        options = configured(tmp_path, "1 / 0", servers=[url])
        assert rows(run(tmp_path / "run", f"{options} --epochs 1"))[1]["reward/mine"] == 7


def test_a_server_is_given_the_very_faces_and_prompts(tmp_path):
    configured(
        tmp_path, "def own(_, p, f): return [len(a) + b.embeddings.sum() + b.damage.sum() for a, b in zip(p, f)]"
    )
    images = [group_picture([0, 1]), group_picture([]), group_picture([2], 160, 320, 128)]
    local, given = load_custom("own", f"{tmp_path / 'own.py'}:own"), (images, ["a", "bb", ""], analyser()(images))
    with serving(create_custom_app(local)) as url:
        assert np.array_equal(RemoteCustom([url], "own", patience=0)(*given), local(*given))
        with pytest.raises(DiscoError, match="runs own, not other"):
            RemoteCustom([url], "other", patience=0)(*given)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("1 / 0", r'mine failed: ZeroDivisionError.*\n.*own\.py", line 1'),
        ("[float('nan')] * len(images)", "mine gave nan"),
        ("[1e308] * len(images)", r"mine gave 1e\+308"),
        ("(each.boxes[0][0] for each in faces)", "mine failed: IndexError"),
        ("[1]", "mine must give 2 numbers"),
        ("images.float().mean()", "mine must give 2 numbers"),
        ("None", "mine must give 2 numbers"),
        ("(", "mine cannot be loaded: SyntaxError"),
    ],
)
def test_a_dry_run_finds_a_faulty_function(tmp_path, result, cause):
    with pytest.raises(DiscoError, match=cause):
        run(tmp_path / "run", "--dry-run " + configured(tmp_path, f"def own(images, prompts, faces): return {result}"))


def test_a_later_fault_saves_the_run_which_goes_on_once_it_is_mended(tmp_path):
    code = "calls = []\ndef own(images, *_):\n    calls.append(len(images))\n    return [%s] * len(images)"
    options = configured(tmp_path, code % "float('nan') if calls.count(5) > 4 else 0")
    with pytest.raises(DiscoError, match="mine gave nan"):
        run(tmp_path / "run", options)
    assert saved_epochs(tmp_path / "run") == [2]
    configured(tmp_path, code % "0")
    assert len(rows(run(tmp_path / "run", options))) == 4


def test_a_function_cannot_spoil_the_images_or_the_faces(tmp_path):
    configured(tmp_path, "def own(images, prompts, faces): faces[0].boxes[:] = 0; return images.zero_()[:, 0, 0, 0]")
    images = group_picture([0])[None]
    faces = analyser()(images)
    assert load_custom("own", f"{tmp_path / 'own.py'}:own")(images, [""], faces) == [0]
    assert images.any() and faces[0].boxes.any()


@pytest.mark.parametrize(
    ("name", "function", "recipe", "cause"),
    [
        ("count", "a.py:b", "fast", "needs a new name"),
        ("a/b", "a.py:b", "fast", "needs a new name"),
        ("mine", "a.py", "fast", "FILE.py:NAME or module:NAME"),
        ("mine", "absent.py:b", "fast", "no file"),
        ("mine", "absent.inner:b", "fast", "no module"),
        ("mine", "json.tool:absent", "fast", "no function absent"),
        ("mine", "a.py:b", "adpo", "not by a reward of your own"),
    ],
)
def test_bad_settings_are_named(tmp_path, name, function, recipe, cause):
    (file := tmp_path / "own.json").write_text(json.dumps({"reward": {"custom": {name: {"function": function}}}}))
    with pytest.raises(DiscoError, match=cause):
        run(tmp_path / "run", f"--dry-run --recipe {recipe} --optimizer.updates 1 --config {file}")


def test_score_measures_it_anew_each_time(example):
    evaluate(["generate", "--pictures", "3", "--steps", "2", "--output", "images"])
    for value in (1, 2):
        configured(example, f"def own(images, prompts, faces): return [{value} * len(each) for each in prompts]")
        evaluate(["score", "images", "--reward", "own.py:own", "--output", "scores"])
        found = [json.loads(line) for line in (example / "scores" / "images.jsonl").read_text().splitlines()]
        assert [row["quality"]["reward/own"] for row in found] == [value * len(row["prompt"]) for row in found]
    assert "reward/own" in (example / "scores" / "report.html").read_text()
