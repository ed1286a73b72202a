import csv
import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.assets import FACE_PACK, GROUP_PICTURES

from disco_core.errors import DiscoError
from disco_core.metrics import COUNT, GIS, UNIQUE
from training.evaluate.__main__ import main
from training.evaluate.compare import compare
from training.evaluate.compare.tables import spreadsheet_text
from training.evaluate.options import CompareOptions, ScoreOptions
from training.evaluate.score import score

pytestmark = pytest.mark.evaluation

PIER, PARK = {"prompt": "Two men on a pier", "tag": "sea"}, {"prompt": "Two men in a park", "tag": "land"}
CLONED, DISTINCT = [([0, 0], PIER), ([0], PARK)], [([0, 1], PIER), ([2, 3], PARK)]


@pytest.fixture
def compared(tmp_path):
    return lambda *runs, names=(): compare(CompareOptions(runs, tmp_path / "out", names))


@pytest.fixture
def written(tmp_path):
    return lambda suffix: (tmp_path / "out" / f"comparison.{suffix}").read_text(encoding="utf-8-sig")


def test_the_three_files_hold_the_same_figures(tmp_path, scored, written):
    trio = {"prompt": "Three men"}
    runs = scored("base", [*CLONED, ([0, 5, 6], trio)]), scored("tuned", [*DISTINCT, ([4, 5, 6], trio)])
    main(["compare", *map(str, runs), "--output", str(tmp_path / "out")])
    lines = {
        (each["run"], each["split"], each["part"], each["metric"]): each
        for each in csv.DictReader(written("csv").splitlines())
    }
    spread = lines["tuned", "all", "", GIS]
    assert (spread["rank"], float(spread["value"]), float(spread["difference"])) == ("1", 100, pytest.approx(400 / 7))
    assert float(lines["base", "tag", "sea", UNIQUE]["value"]) == 0
    assert float(lines["base", "people", "2", COUNT]["value"]) == 50
    interval = f"{float(spread['difference_low']):+.1f} to {float(spread['difference_high']):+.1f}"
    assert f"+57.1 ({interval})" in written("md") and interval in written("html")
    assert "This is the miniature" in written("md") and "This is the miniature" in written("html")
    page = written("html")
    assert page.count("<svg") == 1 and page.count('alt="A face in') == 4 and page.count('class="picture"') == 6
    assert not re.search(r'(src|href)="(?!data:|#)|<script|@import', page)


def test_pictures_pair_by_prompt_whatever_their_order(scored, compared):
    one, other = scored("one", CLONED, quality=("mini",)), scored("other", CLONED[::-1], quality=("mini",))
    first, second = compared(one, other).runs
    assert first.rank == second.rank == 1 and second.differences["mini"] == (0, 0, 0)


def test_extra_faces_do_not_win_a_place(scored, compared):
    crowded = scored("crowded", [(list(range(9)), PIER), (list(range(9, 18)), PARK)])
    assert [each.run.name for each in compared(crowded, scored("right", DISTINCT)).ranked] == ["right", "crowded"]


@pytest.mark.parametrize(
    ("pictures", "options", "message"),
    [
        (CLONED[:1], {}, "Pictures: 1 against 2"),
        ([CLONED[0], (None, PARK)], {"measured_only": True}, "Pictures: 1 against 2"),
        ([CLONED[0], ([0], {"prompt": "Two cooks"})], {}, 'Prompts: 1 of.*"Two cooks"'),
        (CLONED, {"duplicate": 0.6, "min_face_size": 8}, "size: 8 px against 0 px.\n.*threshold: 0.6 against 0.5"),
    ],
)
def test_runs_that_do_not_compare_are_refused_by_name(tmp_path, scored, compared, pictures, options, message):
    with pytest.raises(DiscoError, match=f"other cannot be compared with base:\n.*{message}"):
        compared(scored("base", CLONED), scored("other", pictures, **options))
    assert not (tmp_path / "out").exists()


def test_other_face_models_are_refused_by_name(tmp_path, scored, compared):
    base, folder = scored("base", CLONED), tmp_path / "pictures" / "base"
    score(
        ScoreOptions(folder, tmp_path / "real", prompts=folder / "asked.jsonl", face_pack=str(FACE_PACK), mode="paper")
    )
    with pytest.raises(DiscoError, match=r"Face embedder: w600k_mbf-\w+ against mini"):
        compared(base, tmp_path / "real")


def test_folders_that_are_not_whole_scores_are_refused(tmp_path, scored, compared):
    base = scored("base", CLONED)
    other = shutil.copytree(base, tmp_path / "other")
    with pytest.raises(DiscoError, match="given twice"):
        compared(base, base)
    with pytest.raises(DiscoError, match="holds no scores"):
        compared(base, tmp_path / "pictures")
    (other / "images.jsonl").write_bytes((base / "images.jsonl").read_bytes()[:-9])
    with pytest.raises(DiscoError, match="is damaged"):
        compared(base, other)
    (other / "summary.json").write_text(json.dumps({"format": "disco-score", "format_version": 1}))
    with pytest.raises(DiscoError, match="format version 1"):
        compared(base, other)


def test_what_is_missing_is_said_and_the_rest_still_compares(tmp_path, scored, compared, written, cartoon):
    base, other = scored("base", CLONED, quality=("mini",)), scored("other", [DISTINCT[0], (None, PARK)])
    cartoon([9]).save(tmp_path / "pictures" / "base" / "0.png")
    comparison = compared(base, other)
    assert comparison.names == [COUNT, UNIQUE, GIS] and comparison.runs[1].figures[COUNT].value == 50
    for notice in ("quality is left out", "other: Missing pictures", "0.png: The picture has moved or changed"):
        assert notice in written("html")


def test_only_its_own_files_are_replaced(tmp_path, scored, compared, written):
    runs = scored("base", CLONED), scored("tuned", DISTINCT)
    compared(*runs)
    compared(*runs, names=("old", "new"))
    assert "new against old" in written("html")
    (tmp_path / "out" / "comparison.md").write_text("mine")
    with pytest.raises(DiscoError, match="not written by this command"):
        compared(*runs)
    assert written("md") == "mine"


def test_users_text_stays_text_in_every_format(scored, compared, written):
    pictures = [([0, 0], PIER | {"tag": "=1+1"}), ([1], {"prompt": "<script>", "people": 3, "tag": "a|b\n<script>"})]
    compared(scored("base", pictures), scored("other", pictures), names=("@SUM(A1)", "$x^$ [a](b) <script>"))
    assert "<script>" not in written("html")
    assert r"| a\|b \<script\> |" in written("md") and r"\[a\](b)" in written("md")
    assert "'@SUM(A1),1,tag,'=1+1," in written("csv")


@given(st.text(" \t\r\n;=+-@'1.aé", min_size=1) | st.sampled_from(["TRUE", "Mar-1", "1e5", "007"]))
def test_no_spreadsheet_cell_starts_a_formula_or_a_number(text):
    cell = spreadsheet_text(text)
    assert cell.replace("'", "") == text.replace("'", "") and cell[0] in "'aé"
    assert not any(piece.strip().startswith(tuple("=+-@")) for piece in re.split("[;\t\r\n]", cell))


@pytest.mark.skipif(not GROUP_PICTURES.exists(), reason="needs the paper's example pictures")
def test_disco_ranks_first_of_five_generators(tmp_path, compared):
    header, *lines = (GROUP_PICTURES / "labels.csv").read_text().splitlines()
    generators = ["krea", "hidream", "disco", "omnigen2", "nanobanana"]
    for name in generators:
        (prompts := tmp_path / f"{name}.csv").write_text("\n".join([header, *(each for each in lines if name in each)]))
        summary = score(ScoreOptions(GROUP_PICTURES, tmp_path / name, prompts=prompts, face_pack=str(FACE_PACK)))
        assert summary["with_lookalikes"] == (0 if name == "disco" else 3)
        assert summary["count_accuracy"] >= (66 if name in ("nanobanana", "hidream") else 100)
    first, second, *_ = compared(*(tmp_path / name for name in generators)).ranked
    assert (first.run.name, first.rank, second.rank) == ("disco", 1, 2)
