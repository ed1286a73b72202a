"""Files that are made for sharing hold no local path."""

import json
import shutil

import pytest
from support.critic import tiny_vlm
from support.runs import run

from disco_core.critic import load_critic
from disco_core.errors import DiscoError
from training.common.paths import public_name, public_way
from training.critic.__main__ import main as critic
from training.evaluate.__main__ import main as evaluate
from training.mini import world
from training.mini.cast import write_cast

SECRET = "alice-at-work"


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / SECRET).mkdir()
    monkeypatch.setenv("HOME", str(home))
    shutil.copy(world.BASE_WEIGHTS, home / "mine.safetensors")
    return home


def telling(folder, *private):
    files = [file for file in folder.rglob("[!.]*") if file.is_file() and file.name not in private]
    assert files
    return [file.name for file in files if SECRET.encode() in file.read_bytes()]


def test_only_the_config_of_a_run_has_its_paths(home):
    (home / "prompts.txt").write_text("Two men")
    run(home / "run", f"--epochs 1 --model.source {home}/mine.safetensors --prompts.file {home}/prompts.txt")
    assert telling(home / "run") == ["config.json"]
    assert b"mine.safetensors" in (home / "run" / "lora.safetensors").read_bytes()


def test_images_scores_and_comparisons_have_none_and_still_find_each_other(home, tmp_path):
    generating = f"generate --pictures 3 --steps 2 --output {home}/images --source"
    evaluate(f"{generating} {home}/mine.safetensors".split())
    shutil.copy(world.BASE_WEIGHTS, tmp_path / "mine.safetensors")
    with pytest.raises(DiscoError, match=r"source: was mine\.safetensors@"):
        evaluate(f"{generating} {tmp_path}/mine.safetensors".split())
    (home / "images" / "1.png").write_bytes(b"broken")
    (home / "images" / "2.png").unlink()
    (home / "images" / "2.png").symlink_to(home / "gone.png")
    evaluate(f"score {home}/images --output {tmp_path}/scores".split())
    evaluate(f"compare {tmp_path}/scores {tmp_path}/scores --names a b --output {tmp_path}/comparison".split())
    assert telling(home / "images") == telling(tmp_path / "scores") == telling(tmp_path / "comparison") == []
    assert "Cannot read 1.png" in json.loads((tmp_path / "scores" / "images.jsonl").read_text().split("\n")[1])["error"]
    assert "<img" in (tmp_path / "comparison" / "comparison.html").read_text()


def test_a_critic_on_a_local_base_has_none_and_still_loads(home):
    write_cast(home / "cast")
    (home / "cast" / "few.jsonl").write_text("".join((home / "cast" / "train.jsonl").read_text().splitlines(True)[:2]))
    label = f"label mini-narrative --prompts {home}/cast/few.jsonl --judge.model mini --candidates 2 --test-share 0.5"
    critic(f"{label} --output {home}/labels".split())
    small = f"--base {tiny_vlm(home / 'vlm')} --rank 1 --size 56 --precision float32"
    critic(f"train {home}/labels/train.jsonl {small} --output {home}/critic".split())
    rivals = "--face-pack none --quality none --no-untrained"
    critic(f"test {home}/labels/test.jsonl --critic {home}/critic {rivals} --output {home}/test/a.json".split())
    assert telling(home / "labels") == telling(home / "critic") == telling(home / "test") == []
    assert load_critic(home / "critic", "cpu").card.base == "vlm"


@pytest.mark.parametrize(
    ("source", "name"),
    [("org/model", "org/model"), ("/home/a/flux", "flux"), (r"C:\Users\a\flux", "flux"), ("../a/flux/", "flux")],
)
def test_a_path_is_cut_to_its_last_part(source, name):
    assert public_name(source) == name


def test_a_way_within_a_project_is_kept(home):
    assert public_way(home / "images" / "base", home / "scores" / "base") == "../../images/base"
    assert public_way(home / "images", home.parent / "scores") is None
