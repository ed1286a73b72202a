"""The whole command, with real face models."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from support.assets import FACE_PACK, ROOT
from support.faces import group_picture

from disco_core.errors import DiscoError
from disco_core.metrics import METRIC_TITLES
from training.evaluate import score as command
from training.evaluate.__main__ import main
from training.evaluate.options import ScoreOptions

pytestmark = pytest.mark.evaluation

GROUPS = {"clones.png": [0, 1, 0], "empty.png": [], "more/distinct.jpg": [2, 3, 4], "more/short.webp": [5, 1]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    (folder / "more").mkdir()
    for file, players in GROUPS.items():
        Image.fromarray(group_picture(players).numpy()).save(folder / file)
    return folder


def run(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, encoding="utf-8")


def score(folder, output, **options):
    return command.score(ScoreOptions(folder, output, face_pack=str(FACE_PACK), **options))


def rows_in(output):
    return {row["file"]: row for row in map(json.loads, (output / "images.jsonl").read_bytes().splitlines())}


def metrics(summary):
    return [summary[name] for name in METRIC_TITLES]


def test_the_command_scores_a_folder(folder, tmp_path, capsys):
    main(["score", str(folder), "--people", "3", "--face-pack", str(FACE_PACK), "--output", str(tmp_path)])
    printed = capsys.readouterr()
    assert "4/4" in printed.err and "75.0 (" in printed.out
    rows, summary = rows_in(tmp_path), json.loads((tmp_path / "summary.json").read_bytes())
    assert {file: row["faces"] for file, row in rows.items()} == {file: len(group) for file, group in GROUPS.items()}
    assert [row["duplicate"] for row in rows.values()] == [True, False, False, False]
    assert rows["clones.png"]["alike"] == [[0, 2]] and rows["empty.png"]["max_similarity"] is None
    assert metrics(summary) == [50, 75, 100 * 6 / 12]
    assert summary["mode"] == "thorough" and "w600k_mbf" in summary["models"]["embedder"]
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count('"kinds":') == 4


def test_without_a_head_count_only_unique_face_accuracy_is_given(folder, tmp_path):
    assert metrics(score(folder, tmp_path, mode="paper")) == [None, 75, None]
    assert {row["count_correct"] for row in rows_in(tmp_path).values()} == {None}


def test_missing_and_unreadable_pictures_are_listed_and_fail(folder, tmp_path, capsys):
    pictures, output, prompts = shutil.copytree(folder, tmp_path / "in"), tmp_path / "out", tmp_path / "prompts.csv"
    (pictures / "cut.png").write_bytes((folder / "clones.png").read_bytes()[:5000])
    prompts.write_text("file,prompt\ncut.png,Two men\ngone.png,Three men\nmore/distinct.jpg,Three men\n")
    summary = score(pictures, output, prompts=prompts)
    assert metrics(summary) == pytest.approx([100 / 3, 100 / 3, 100 * 3 / 8])
    assert (summary["missing"], summary["unreadable"], len(summary["unlisted"])) == (["gone.png"], ["cut.png"], 3)
    assert [row["faces"] for row in rows_in(output).values()] == [None, None, 3]
    assert "Missing pictures, counted as failures" in capsys.readouterr().out
    assert "gone.png" in (output / "report.html").read_text(encoding="utf-8")

    assert metrics(score(pictures, output, prompts=prompts, measured_only=True)) == [100, 100, 100]
    assert "Unreadable pictures, left out" in capsys.readouterr().out


def test_a_folder_with_nothing_readable_is_an_error(tmp_path):
    (tmp_path / "a.png").write_text("not a picture")
    with pytest.raises(DiscoError, match=r"No picture could be read.*a\.png"):
        score(tmp_path, tmp_path / "out")


@pytest.mark.parametrize("name", ["summary.json", "report.html", "images.jsonl"])
def test_someone_else_s_results_are_not_replaced(folder, tmp_path, name):
    (tmp_path / name).write_text('{"before": 1}')
    with pytest.raises(DiscoError, match="not written by this command"):
        score(folder, tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"before": 1}')]


def test_a_failed_write_leaves_the_output_folder_as_it_was(folder, tmp_path, monkeypatch):
    def disk_full(*_):
        raise OSError("No space left on device")

    (tmp_path / "notes.txt").write_text("mine")
    score(folder / "more", tmp_path, people=3)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(command, "write_json", disk_full)
    with pytest.raises(OSError, match="No space"):
        score(folder / "more", tmp_path, people=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before and len(before) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"people": 2, "prompts": "a.csv"}, "not both"),
        ({"people": 0}, "greater than or equal to 1"),
        ({"duplicate": 0.3}, "--lookalike"),
    ],
)
def test_impossible_options_are_refused(folder, tmp_path, options, message):
    with pytest.raises(DiscoError, match=message):
        score(folder, tmp_path, **options)


@pytest.mark.parametrize("module", [("training.evaluate", "score"), ("training.prompts",)])
def test_help_does_not_load_torch(module):
    done = run("-X", "importtime", "-m", *module, "--help")
    assert "--output" in done.stdout
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_each_row_has_the_verdict_its_reasons_and_where_the_count_came_from(tmp_path):
    (folder := tmp_path / "images").mkdir()
    for name, people in {"clones": [0, 1, 0], "nobody": [], "strangers": [1, 2, 3]}.items():
        Image.fromarray(group_picture(people, 160, 480).numpy()).save(folder / f"{name}.png")

    def rows(people):
        summary = command.score(ScoreOptions(folder, tmp_path / "scores", people, face_pack=str(FACE_PACK)))
        return summary, [json.loads(line) for line in (tmp_path / "scores" / "images.jsonl").read_text().splitlines()]

    summary, (clones, nobody, strangers) = rows(3)
    assert summary["verdicts"] == {"Passed": 1, "Failed": 1, "Cannot judge": 1}
    assert (strangers["passed"], strangers["reasons"], strangers["people_from"]) == (True, [], "--people")
    assert not clones["passed"] and "Faces 1 and 3 are the same person" in clones["reasons"][0]
    assert not nobody["passed"] and "No face was found" in nobody["reasons"][0]
    assert [rows(people)[1][2]["passed"] for people in (2, "any")] == [False, True]  # from the cache
