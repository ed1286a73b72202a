"""From pictures to figures and the page, with the miniature's cheap analyser."""

import json
import re
import signal
from pathlib import Path

import pytest
from jinja2 import UndefinedError
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from disco_core.errors import DiscoError
from disco_core.metrics import METRIC_TITLES
from training.common.pages import render
from training.evaluate.options import ScoreOptions
from training.evaluate.score import score
from training.evaluate.thumbnails import face_marks
from training.session.stopping import exiting_on_signals

pytestmark = pytest.mark.evaluation

TWO, THREE, TEN = {"prompt": "Two men"}, {"prompt": "Three men"}, {"prompt": "Ten men"}


def summary_in(folder):
    return json.loads((folder / "summary.json").read_bytes())


def page_in(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def values(part):
    return [part["intervals"][name][0] for name in METRIC_TITLES]


def test_marks_tell_duplicates_from_look_alikes_without_colour():
    row = {"boxes": [[0, 0, 9, 9]] * 5, "alike": [[0, 2], [1, 3]], "same": [[0, 2]], "small": [4]}
    marks = [(mark.kind, mark.label) for mark in face_marks(row, (250, 100))]
    assert marks == [("duplicate", "A"), ("lookalike", "B")] * 2 + [("distinct", "?")]


def test_each_head_count_and_tag_is_scored_as_a_set_of_its_own(scored):
    plain, varied = {"tag": "plain"}, {"tag": "varied"}
    pictures = [([0, 1], TEN | plain), ([0, 0], TWO | plain), ([0, 2], TWO | varied), (None, THREE | varied)]
    summary = summary_in(scored("run", pictures))
    assert values(summary) == [50, 50, 100 * 3 / 17]
    assert [(part["people"], values(part)) for part in summary["by_people"]] == [
        (2, [100, 50, 50]),
        (3, [0, 0, 0]),
        (10, [0, 100, 20]),
    ]
    assert [(part["tag"], values(part)) for part in summary["by_tag"]] == [
        ("plain", [50, 50, 100 * 2 / 12]),
        ("varied", [50, 50, 40]),
    ]
    (repeated,) = summary["repeated"]
    assert (repeated["faces"], repeated["pictures"]) == (4, 3)
    examples = sorted((each["file"], each["face"]) for each in repeated["examples"])
    assert examples == [("0.png", 0), ("1.png", 0), ("1.png", 1), ("2.png", 0)]


def test_another_threshold_measures_nothing_again(scored, monkeypatch):
    pictures = [(list(range(9)), TWO)]
    assert summary_in(scored("run", pictures, quality=("mini",)))["unique_face_accuracy"] == 100
    monkeypatch.setattr("training.evaluate.score.measure.read_picture", None)
    again = summary_in(scored("run", pictures, quality=("mini",), duplicate=0.01, lookalike=0.01))
    assert again["unique_face_accuracy"] == 0 and again["quality"]["mini"] > 8


def tiles_in(folder):
    return json.loads(re.search('id="gallery-data">(.*?)</script>', page_in(folder))[1])["pictures"]


def test_the_gallery_has_every_picture_with_the_worst_first_and_their_matches(scored):
    groups = {"fine.png": [1, 2], "gone.png": None, "miscounted.png": [2], "cloned.png": [0, 0]}
    tiles = tiles_in(scored("run", [(members, TWO | {"file": file}) for file, members in groups.items()]))
    assert [(tile["file"], tile["kinds"], tile["matches"]) for tile in tiles] == [
        ("cloned.png", ["Look-alikes"], [[0, 0, 1, 1]]),
        ("miscounted.png", ["Wrong count"], [[0, 2, 1, 1]]),
        ("fine.png", ["Passed"], [[1, 1, 0, 1]]),
        ("gone.png", ["Not measured"], []),
    ]


def test_no_embedding_is_left_beside_the_scores_and_an_old_cache_moves_out(scored, tmp_path, monkeypatch):
    pictures = [([0, 1], TWO)]
    folder = scored("run", pictures, cache=tmp_path / "run" / "measurements.sqlite")
    monkeypatch.setattr("training.evaluate.score.measure.read_picture", None)
    assert {file.name for file in scored("run", pictures).iterdir()} == {"images.jsonl", "report.html", "summary.json"}
    assert summary_in(folder)["faces"] == 2


def test_a_stop_while_the_files_are_swapped_leaves_them_all_new(scored, monkeypatch):
    folder, replace = scored("run", [([0, 1], TWO)]), Path.replace

    def stopped(partial, target):
        replace(partial, target)
        if target.name == "summary.json":
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Path, "replace", stopped)
    with exiting_on_signals(), pytest.raises(SystemExit):
        scored("run", [([0, 1], TWO), ([2, 3], TWO)])
    assert (
        summary_in(folder)["pictures"]
        == (folder / "images.jsonl").read_text().count("\n")
        == len(tiles_in(folder))
        == 2
    )


def test_names_prompts_and_tags_stay_text(scored):
    markup = '"><script>alert(1)'
    asked = {"prompt": markup, "people": 2, "tag": markup}
    page = page_in(scored("run", [([0, 0], asked), (None, asked | {"file": markup}), ([1], TWO)]))
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_a_value_missing_from_a_page_is_an_error():
    with pytest.raises(UndefinedError):
        render("score.html")


def test_comfyui_s_pictures_bring_their_own_prompts_and_doubts_are_named(tmp_path, cartoon, capsys):
    def save(file, members, *texts):
        graph, metadata = {"clip": {"class_type": "Loader", "inputs": {}}}, PngInfo()
        for text in texts:
            graph[text] = {"class_type": "CLIPTextEncode", "inputs": {"text": text, "clip": ["clip", 0]}}
            graph[f"for {text}"] = {"class_type": "KSampler", "inputs": {"positive": [text, 0]}}
        metadata.add_text("prompt", json.dumps(graph))
        cartoon(members).save(tmp_path / file, pnginfo=metadata if texts else None)

    save("clear.png", [0, 1], "Two men")
    save("crowd.png", [2, 2], "A crowd")
    save("either.png", [3], "Two men", "Three men")
    save("plain.png", [4])
    summary = score(ScoreOptions(tmp_path, tmp_path / "scores", face_pack="mini"))
    assert values(summary) == [100, 75, 100]
    assert summary["without_head_count"] == ["crowd.png", "either.png", "plain.png"]
    assert "no head count, left out of count accuracy and spread: 3" in capsys.readouterr().out
    rows = map(json.loads, (tmp_path / "scores" / "images.jsonl").read_text().splitlines())
    assert [row["identities"] for row in rows] == [[0, 1], [2, 2], [3], [4]]
    page = page_in(tmp_path / "scores")
    assert all(reason in page for reason in ("Cannot tell how many", "2 positive prompts", "holds no prompt"))
    assert values(score(ScoreOptions(tmp_path, tmp_path / "scores", 2, face_pack="mini"))) == [50, 75, 62.5]


def test_the_miniature_s_analyser_refuses_other_pictures(tmp_path):
    Image.new("RGB", (512, 512)).save(tmp_path / "photo.png")
    with pytest.raises(DiscoError, match=r"photo\.png: The scorers named mini"):
        score(ScoreOptions(tmp_path, tmp_path / "scores", face_pack="mini"))
