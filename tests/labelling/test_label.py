import csv
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations, count
from unittest import mock

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from labelling.fakes import HOSTILE, Judge, merit_of, write_inputs
from PIL import Image, PngImagePlugin
from playwright.sync_api import expect, sync_playwright
from support.assets import ROOT
from support.judging import answering

from disco_core.errors import DiscoError
from training.common.labels import read_labels
from training.config.schema import JudgeConfig
from training.critic.__main__ import main
from training.critic.candidates import held_out
from training.critic.label import label
from training.critic.options import LabelOptions
from training.families import FAMILIES
from training.judge.endpoint import KEY_VARIABLE
from training.mini.cartoon import CARTOON_MODELS
from training.mini.cast import scenes
from training.prompts import Prompt, write_prompts

pytestmark = pytest.mark.evaluation

PAIRS, QUESTIONS = 11 * 3, 11 * 9  # three prompts have three aspects and one has two, with three candidates each


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)


@pytest.fixture(scope="module", autouse=True)
def mini_takes_references():
    """It ignores them, and is the cheapest model to draw with."""
    with mock.patch.dict(FAMILIES, mini=replace(CARTOON_MODELS["mini"], takes_references=True).family()):
        yield


def run(options, judge=None, name="judge", **changes):
    """The questions that were asked, as text."""
    with answering(judge or Judge()) as (url, received):
        label(replace(options, judge=JudgeConfig(name, url, retries=0), **changes), [])
    return [json.dumps(body) for _, body in received]


def labels_in(options):
    """Every test that reads them also shows that no picture has two labels for one aspect."""
    files = [options.output / name for name in ("train.jsonl", "test.jsonl")]
    labels = [each for file in files if file.stat().st_size for each in read_labels(file)]
    reviews = {
        (each.aspect, *side) for each in labels for side in zip(each.pictures, each.scores, each.critiques, strict=True)
    }
    assert len(reviews) == len({review[:2] for review in reviews})
    return labels


def page_data(folder):
    page = (folder / "review/1.html").read_text("utf-8")
    return json.loads(page.partition('id="labels-data">')[2].partition("</script>")[0])


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder, judge = tmp_path_factory.mktemp("labelling"), Judge()
    options = LabelOptions(
        preset="mini",
        output=folder / "labels",
        prompts=write_inputs(folder / "inputs"),
        candidates=3,
        steps=4,
        parallel=4,
    )
    return options, run(options, judge), judge


@pytest.fixture
def labelled(first_run, tmp_path):
    """A copy, so every test also shows that the folder and its inputs can move."""
    options, *_ = first_run
    shutil.copytree(options.output.parent, tmp_path, dirs_exist_ok=True)
    return replace(options, output=tmp_path / "labels", prompts=tmp_path / "inputs" / "prompts.jsonl")


@pytest.fixture
def drawn(labelled):
    for name in ("answers.sqlite", "train.jsonl", "test.jsonl", "corrections.csv"):
        (labelled.output / name).unlink()
    return labelled


def test_each_question_is_asked_once_and_several_at_a_time(first_run):
    _, asked, judge = first_run
    assert len(asked) == len(set(asked)) == QUESTIONS and 1 < judge.busiest <= 4


def test_labels_hold_what_the_judge_said_of_those_very_pictures(labelled):
    shutil.rmtree(labelled.prompts.parent)
    labels = labels_in(labelled)
    assert Counter(each.aspect for each in labels) == {
        "prompt_following": 12,
        "identity_consistency": 9,
        "visual_quality": 12,
    }
    drawn_for = [
        json.loads(row)["prompt"] for row in (labelled.output / "pictures/prompts.jsonl").read_bytes().splitlines()
    ]
    for each in labels:
        assert each.scores == tuple(map(merit_of, each.pictures)) and each.scores[each.preferred] == max(each.scores)
        assert [f"{score:.2f}" in critique for score, critique in zip(each.scores, each.critiques, strict=True)] == [
            True
        ] * 2
        assert {drawn_for[int(picture.stem)] for picture in each.pictures} == {each.prompt}
        assert each.source == "model" and each.labeller.startswith("judge")
        assert all(path.is_relative_to(labelled.output.resolve()) for path in each.pictures + each.references)
    references = {each.prompt: each.references for each in labels}
    assert references["A man and a girl fly a kite"] == references["A girl and a man in a café"][::-1]
    train, test = (
        {each.prompt for each in read_labels(labelled.output / name)} for name in ("train.jsonl", "test.jsonl")
    )
    assert (len(train), len(test), train & test) == (3, 1, set())


@given(st.lists(st.sampled_from(["a", "A", "a  b", "A b", "c", "d"]), min_size=1), st.floats(0, 0.99))
def test_a_repeated_prompt_stays_on_one_side_and_training_keeps_some(texts, share):
    test = held_out([Prompt(text, 1) for text in texts], share)
    wordings = [{" ".join(text.lower().split()) for text in side} for side in (test, set(texts) - test)]
    assert wordings[1] and not wordings[0] & wordings[1]
    assert bool(test) == (share > 0 and len(wordings[0] | wordings[1]) > 1)


def test_doubtful_answers_are_dropped_and_counted_and_asked_again_only_on_request(drawn, capsys):
    def quirk(question):
        if "how well it is made" in question and "Better:" in question:
            return "Better: 1"  # whichever comes first
        if "face of the person" in question and "kite" in question:
            return "I cannot compare faces."
        return "Better: tie" if "Three friends" in question and "Better:" in question else None

    assert len(run(drawn, Judge(quirk))) == QUESTIONS - 6 - 3
    said = " ".join(capsys.readouterr().out.split())
    assert "both orders agree 9 6 0 dropped: the two orders disagree 0 0 12 " in said
    assert "unreadable choice 3 0 0 dropped: an unreadable critique 0 3 0" in said and "critiques 0 3 0" in said
    assert len(labels_in(drawn)) == 15 and run(drawn) == []
    assert len(run(drawn, ask_again=True)) == 9 + 6 and len(labels_in(drawn)) == 21


def test_a_stopped_run_resumes_without_losing_an_answer(drawn, first_run):
    calls, answered = count(), []

    def fail_once(question):
        return web.Response(status=500) if next(calls) == 30 else answered.append(question)

    with pytest.raises(DiscoError, match="500"):
        run(drawn, Judge(fail_once))
    assert len(answered) + len(run(drawn)) == QUESTIONS
    assert (drawn.output / "train.jsonl").read_bytes() == (first_run[0].output / "train.jsonl").read_bytes()


def test_a_judge_that_cannot_be_read_is_stopped_early_and_can_be_replaced(drawn):
    asked = []
    with pytest.raises(DiscoError, match="No critique by weak"):
        run(drawn, Judge(lambda question: asked.append(question) or "A nice picture."), "weak")
    assert len(asked) == 18 and len(run(drawn)) == QUESTIONS


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"name": "other"}, "judge"),
        ({"candidates": 2}, "candidates"),
        ({"test_share": 0.5}, "share"),
        ({"steps": 5}, "steps"),
    ],
)
def test_other_settings_are_refused_and_harm_nothing(labelled, change, named):
    with pytest.raises(DiscoError, match=f"other settings(.|\n)*{named}: was"):
        run(labelled, **change)
    assert run(labelled) == []


def test_a_changed_or_missing_reference_or_a_strangers_folder_is_refused(labelled):
    inputs = labelled.prompts.parent
    with pytest.raises(DiscoError, match="already holds"):
        run(labelled, output=inputs)
    (inputs / "man.png").write_bytes((inputs / "girl.png").read_bytes())
    with pytest.raises(DiscoError, match="prompts and references: was"):
        run(labelled)
    (inputs / "man.png").unlink()
    with pytest.raises(DiscoError, match=r"man\.png"):
        run(labelled)


def sheet_of(options):
    with (options.output / "corrections.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_sheet(options, rows, delimiter=","):
    with (options.output / "corrections.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [[name.title().replace("_", " ") for name in rows[0]], *map(dict.values, rows), []]
        )


def test_a_sheet_is_read_back_credited_and_left_alone_even_if_its_rows_disagree(labelled, capsys):
    before, rows = labels_in(labelled), [row | {"labeller": "Zoë"} for row in sheet_of(labelled)]
    whole = {
        "first_score": "5,0",
        "second_score": "1",
        "first_critique": "Good; sharp,\ntoo",
        "second_critique": "Poor",
    }
    rows[0] |= {"better": " a", "pair": rows[0]["pair"].upper()} | whole
    rows[1] |= {"better": "A", "first_score": "4.75", "first_critique": "Fair"}  # of A again
    rows[2] |= {"better": "Drop"}
    save_sheet(labelled, rows[::-1], ";")
    sheet = (labelled.output / "corrections.csv").read_bytes()
    assert run(labelled) == [] and (labelled.output / "corrections.csv").read_bytes() == sheet
    after, said = labels_in(labelled), capsys.readouterr().out
    own, borrowed = (each for each in after if each.source == "person")
    assert (own.preferred, own.scores, own.critiques, own.labeller) == (0, (5, 1), ("Good; sharp,\ntoo", "Poor"), "Zoë")
    assert (borrowed.preferred, borrowed.scores) == (0, (5, merit_of(borrowed.pictures[1])))
    assert borrowed.labeller.startswith("Zoë, with critiques and scores by judge")
    assert "picture A of prompt 1 more than one score" in said and "not 4.75" in said and "not 'Fair'" in said
    assert len(after) == PAIRS - 1 and len(set(after) & set(before)) == PAIRS - 3
    (labelled.output / "corrections.csv").unlink()
    with pytest.raises(DiscoError, match="holds corrections"):
        run(labelled)
    assert labels_in(labelled) == after


def test_every_faulty_row_is_named_and_the_labels_stay(labelled):
    before, rows = labels_in(labelled), sheet_of(labelled)
    rows[0] |= {"better": "C"}
    rows[1] |= {"first_score": "good"}
    rows[2] |= {"better": "B", "first_score": "45"}
    rows[3] |= {"better": "A", "pair": rows[3]["pair"][:-4] + "beef"}
    rows[4:6] = [rows[4] | {"better": letter} for letter in "AC"]
    save_sheet(labelled, rows)
    causes = ["2: .*A, B or drop", "3: .*valid number", "4: .*equal to 5", "5: .*no pair", "7: an earlier line"]
    with pytest.raises(DiscoError, match=".*\n.*".join(causes)):
        run(labelled)
    save_sheet(labelled, [{"pair": rows[0]["pair"], "best": "A"}])
    with pytest.raises(DiscoError, match='no "better" column'):
        run(labelled)
    assert labels_in(labelled) == before


def test_a_label_file_that_was_edited_is_not_overwritten(labelled):
    path = labelled.output / "train.jsonl"
    path.write_bytes(edited := path.read_bytes().replace(b'"model"', b'"person"', 1))
    with pytest.raises(DiscoError, match="has been edited"):
        run(labelled)
    assert path.read_bytes() == edited


def test_corrections_on_the_page_reach_the_labels_which_are_what_the_page_shows(labelled, tmp_path):
    def saved(count, path):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Save {count} decision").click()
        download.value.save_as(path)

    def signs():
        return [chip.split()[1] for chip in page.locator("#pairs button").all_inner_texts()]

    def in_the_cafe():
        return [each for each in labels_in(labelled) if "café" in each.prompt]

    before = in_the_cafe()
    assert before[0] in read_labels(labelled.output / "train.jsonl")
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.goto((labelled.output / "review/1.html").as_uri())
        scores, critiques = page.locator(".score"), page.locator(".critique")
        page.get_by_label("Your name").fill("Zoë")
        page.keyboard.press("Escape")
        page.keyboard.type("n" + "21"[before[0].preferred])  # against the judge, whose reviews are then set aside
        expect(critiques.first).to_have_value("")
        expect(page.locator(".offers").first).to_contain_text("<b>no more</b>")
        page.keyboard.type("s3,5")
        page.keyboard.press("Escape")
        page.keyboard.type("s10")  # which is no score, and must not leave a 1
        page.keyboard.press("Tab")
        page.keyboard.insert_text("A kite,\0 2 people.")
        page.keyboard.press("Escape")
        page.keyboard.down("n")
        page.keyboard.down("n")  # held
        expect(page.locator("#prompt")).to_contain_text(HOSTILE)
        page.get_by_role("button", name="Drop the pair").click()
        page.reload()
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        saved(4, labelled.output / "zoë.json")
        page.keyboard.press("p")
        page.locator("#pairs button").nth(3).click()
        scores.nth(before[3].preferred).fill("1")  # not saved yet, and it must outlive the run
        with ThreadPoolExecutor(1) as pool:  # the judge's server cannot share Playwright's thread
            pool.submit(run, labelled).result()
        page.reload()
        saved(1, tmp_path / "more.json")
        shown = signs()
    assert errors == []
    flipped, other, *_ = read = in_the_cafe()
    assert flipped == replace(
        before[0],
        preferred=1 - before[0].preferred,
        scores=(3.5, None),
        critiques=("A kite, 2 people.", None),
        source="person",
        labeller="Zoë",
    )
    assert (other.pictures[0], other.critiques[0], other.source) == (flipped.pictures[1], None, "model")
    assert read[2:] == before[3:]  # the third pair is gone, since the judge's choice there goes against the 3.5
    assert sum(each.prompt == HOSTILE for each in labels_in(labelled)) == 8

    (labelled.output / "zoë.json").unlink()
    run(labelled, decisions=(tmp_path / "more.json",))
    written = {(each.aspect, each.pictures): "><"[each.preferred] for each in in_the_cafe()}
    assert shown == [written.get((each.aspect, each.pictures), "?") for each in before] and shown[3] == "?"
    assert flipped in in_the_cafe() and "'" + HOSTILE.replace("@", "'@") in {
        row["prompt"] for row in sheet_of(labelled)
    }
    (labelled.output / "applied-decisions.json").unlink()
    with pytest.raises(DiscoError, match="holds corrections"):
        run(labelled)


def test_a_folder_from_any_generators_is_labelled_by_people_and_later_by_a_judge(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    prompts, shades = write_inputs(tmp_path / "inputs"), count(0, 20)

    def draw(name, prompt):
        (file := tmp_path / "found" / name).parent.mkdir(parents=True, exist_ok=True)
        (embedded := PngImagePlugin.PngInfo()).add_text("parameters", f"{prompt}\nSteps: 20, Seed: 1")
        Image.new("L", (48, 32), next(shades)).save(file, pnginfo=embedded)
        if file.suffix != ".png":
            file.with_suffix(".txt").write_text(prompt)

    def labelled():
        main(["label", "found", "--prompts", str(prompts), "--output", "labels", "--test-share", "0"])
        return " ".join(capsys.readouterr().out.split())

    for name in ("old/x.png", "new/y.tif"):
        draw(name, "A man and a girl  fly a KITE")
    draw("new/other.png", "A cat")
    (tmp_path / "found/new/broken.png").write_bytes((tmp_path / "found/old/x.png").read_bytes()[:-30])
    said = labelled()
    assert "new/other.png: Its prompt is not in --prompts" in said and "Cannot read new/broken.png" in said
    data = page_data(tmp_path / "labels")
    keys = {file: key for key, _, file in data["groups"][0]["pictures"]}
    choice = {"kind": "better", "aspect": "identity_consistency", "pictures": [*keys.values()], "time": 1}
    decisions = data["header"] | {"decisions": [choice | {"value": keys["new/y.tif"]}]}
    (tmp_path / "labels/decisions (1).json").write_text(json.dumps(decisions))
    for number in range(4):  # a generator that comes later, whose images are numbered as the prompts
        draw(f"numbered/{number}.png", "")
    assert "wins: identity new 1 1 of 1 numbered 1 0 of 0 old 1 0 of 1" in labelled()
    options = LabelOptions(tmp_path / "found", tmp_path / "labels", prompts, test_share=0)
    (own,) = labels_in(options)
    assert (own.people, len(own.references), own.scores, own.critiques) == (2, 2, (None, None), (None, None))
    assert Image.open(own.pictures[own.preferred]).convert("L").getpixel((0, 0)) == 20
    assert len(run(options)) == 27 and Counter(each.source for each in labels_in(options)) == {"model": 8, "person": 1}
    with pytest.raises(DiscoError, match=r"judge: was judge.*now none"):
        labelled()


def test_peoples_choices_outlast_new_images_that_change_the_groups(tmp_path, capsys):
    def add(*names):
        for name in names:
            (file := tmp_path / "found" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), 50 * ord(file.stem) % 256).save(file)
            file.with_suffix(".txt").write_text("Two men")
        label(options, [])
        return " ".join(capsys.readouterr().out.split())

    (tmp_path / "found").mkdir()
    options = LabelOptions(tmp_path / "found", tmp_path / "labels", candidates=3)
    assert "It is a copy of old/a.jpeg" in add("old/a.jpg", "old/a.jpeg", "old/b.png", "old/c.png")
    data = page_data(options.output)
    keys, links, _ = zip(*data["groups"][0]["pictures"], strict=True)
    assert list(links) == sorted(links)  # by content, so that no generator is always on one side
    pairs = combinations(keys, 2)
    choices = [{"kind": "better", "aspect": "visual_quality", "pictures": pair, "value": pair[1]} for pair in pairs]
    (options.output / "decisions.json").write_text(json.dumps(data["header"] | {"decisions": choices}))
    add()
    before, said = labels_in(options), add("new/d.png")
    assert len(before) == 3 and Counter(labels_in(options)) == Counter(before)
    assert "new 1 old 3" in said and "without a score 4 0 4" in said
    (options.output / "My decisions.json").write_text("{")
    with pytest.raises(DiscoError, match=r"My decisions\.json is not a file of decisions"):
        add()


def test_ranks_share_a_local_judges_questions(drawn, monkeypatch):
    asked, options = [], replace(drawn, gpus=2, judge=JudgeConfig("local"))

    def local_judge(pictures, question):
        asked.append(os.environ.get("LOCAL_RANK"))
        return "Better: 1" if "Better:" in question else "Fine. Score: 3"

    def ranks_in_turn(ranks, arguments, module):
        for rank in range(ranks):
            with mock.patch.dict(os.environ, LOCAL_RANK=str(rank)):
                label(options, arguments)

    local_judge.id = "local"
    monkeypatch.setattr("training.scorers.load_judge", lambda config, device: local_judge)
    monkeypatch.setattr("training.critic.label.launch", ranks_in_turn)
    monkeypatch.setattr("training.critic.label.generate", lambda drawing: None)
    with mock.patch.dict(os.environ), pytest.raises(DiscoError, match="No pair became a label"):
        label(options, [])  # this judge always takes the first
    assert Counter(asked) == {"0": 6 * 9, "1": 5 * 9}
    with pytest.raises(DiscoError, match="not under torchrun"):
        ranks_in_turn(1, [], "")


def test_the_options_load_no_torch():
    check = "import sys, training.critic.options; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=False).returncode == 0


def test_a_model_that_cannot_see_the_references_is_not_labelled(tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "mini", CARTOON_MODELS["mini"].family())
    with pytest.raises(DiscoError, match="cannot draw the prompts' references"):
        run(LabelOptions(preset="mini", output=tmp_path / "labels", prompts=write_inputs(tmp_path / "inputs")))


@pytest.mark.slow
def test_two_ranks_give_the_labels_of_one(tmp_path):
    write_prompts(tmp_path / "few.jsonl", scenes("train", tmp_path)[:5])
    for ranks in "12":
        command = f"-m training.critic label mini-narrative --judge.model mini --gpus {ranks}".split()
        files = ["--prompts", tmp_path / "few.jsonl", "--output", tmp_path / ranks]
        subprocess.run([sys.executable, *command, *files], cwd=ROOT, check=True)
    assert (tmp_path / "2" / "train.jsonl").read_bytes() == (tmp_path / "1" / "train.jsonl").read_bytes()
