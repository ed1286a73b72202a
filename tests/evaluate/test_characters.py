"""`generate`, `score` and `compare` on scenes with known characters."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from support.critic import tiny_critic

from disco_core.aspects import ASPECTS, DISTINCT
from disco_core.errors import DiscoError
from training.common.labels import read_labels
from training.critic.__main__ import main as critic
from training.evaluate.__main__ import main
from training.mini import story
from training.mini.cast import write_cast
from training.prompts import read_prompts
from training.prompts.references import resolve_paths

pytestmark = pytest.mark.evaluation


def evaluate(line):
    main(line.split())


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_twins_score_low_and_rank_below_the_same_scenes_with_each_character_as_themselves():
    evaluate("generate mini-narrative --pictures 12 --output made")
    Path("made").rename("base")
    shutil.copytree("base", "cured")
    for prompt in resolve_paths(read_prompts(Path("cured/prompts.jsonl")), Path("cured/.cast")):
        scene = Image.open(file := Path("cured", prompt.file))
        for place, reference in enumerate(prompt.references):
            scene.paste(Image.open(reference), (48 * place, 0))
        scene.save(file)
    evaluate("score base --output a")
    evaluate("score cured --output b")
    base, cured = summary("a")["quality"], summary("b")["quality"]
    assert list(base) == ["identity_similarity", "identity_consistency", DISTINCT, "prompt_following", "mini"]
    assert base["identity_consistency"] < 0.6 < 0.75 < base["identity_similarity"] and base[DISTINCT] < 40
    assert summary("b")["scored"][DISTINCT] == 8 and cured["identity_consistency"] > 0.85
    assert summary("b")["intervals"][DISTINCT] == pytest.approx([100, 63.06, 100], abs=0.01)
    assert "Blended or missing characters" in Path("a/report.html").read_text()
    evaluate("compare a b --output both")
    assert "| 1 | b |" in (text := Path("both/comparison.md").read_text()) and "recognisable people" in text


def test_a_critic_scores_beside_the_face_model_and_moved_references_are_named(capsys, tmp_path):
    write_cast(Path("cast"))
    tiny_critic(tmp_path / "critic")
    evaluate("generate mini-narrative --prompts cast/test.jsonl --pictures 2 --output made")
    assert str(tmp_path) not in Path("made/generation.json").read_text()
    evaluate("score made --critic critic --output a")
    assert summary("a")["quality"].keys() > {DISTINCT, *(f"critic/{aspect}" for aspect in ASPECTS)}
    Path("cast").rename("moved")
    evaluate("score made --output b")
    assert "The references have moved" in capsys.readouterr().out and DISTINCT not in summary("b")["quality"]
    evaluate("score made --references moved --output b")
    assert summary("b")["quality"].items() < summary("a")["quality"].items()
    Image.new("RGB", (48, 48), "white").save(Path("moved", read_prompts(Path("moved/test.jsonl"))[0].references[0]))
    with pytest.raises(DiscoError, match="No face was found in the reference"):
        evaluate("score made --references moved --output c")
    evaluate("score made --references moved --critic critic --output c")
    assert "no face in one of their references, left out of the face model's identity: 1" in capsys.readouterr().out


def test_generated_folders_are_labelled_with_their_own_references():
    for seed in (0, 2):
        evaluate(f"generate mini-narrative --pictures 2 --first-seed {seed} --output made/{seed}")
    critic(["label", "made", "--judge.model", "mini", "--test-share", "0", "--output", "labels"])
    assert "identity_consistency" in {label.aspect for label in read_labels(Path("labels/train.jsonl"))}


def test_a_scene_is_read_back_as_latents_that_draw_it():
    torch.manual_seed(0)
    scenes = story.draw(story.lesson(24)[0])
    again = story.draw(torch.cat(list(map(story.read, scenes))))
    assert ((again.int() - scenes).abs().flatten(1).amax(dim=1) <= 3).sum() >= 22  # rounding can tip a hairstyle
