"""What users stored with the first release still opens. `stored/` was made by that release, and is never remade."""

import json
import shlex
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from support.comfy import shared_host
from support.comfy_browser import frontend
from support.comfy_workflows import api_graph, install_placeholders, panels, stand_in_inputs, with_stand_ins
from support.critic import tiny_vlm
from support.runs import rows, weights

from disco_core.aspects import Scene
from disco_core.bank import Bank
from disco_core.bank.holdings import Held
from disco_core.critic import load_critic
from disco_core.faces import Faces
from disco_core.lora import read_lora
from training import run, scorers
from training.common.labels import read_labels
from training.config import presets
from training.config.parsing import as_json, flattened, parse
from training.critic.__main__ import main as critic
from training.evaluate.__main__ import main as evaluate
from training.mini.rater import MiniRater
from training.mini.scorers import MiniQuality

STORED = Path(__file__).with_name("stored")
WORKFLOWS = sorted((STORED / "workflows").glob("*.json"))
SHORT = (
    "--epochs 3 --lora.rank 1 --sampling.groups 2 --sampling.group-size 4 --sampling.steps 4 --evaluation.steps 3 "
    "--evaluation.validation-pictures 2 --evaluation.test-pictures 2 --trackers"
)
COMMANDS = {"disco": f"mini {SHORT}", "adpo": f"mini-narrative {SHORT} --optimizer.updates 1 --adpo.prompts 6"}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def never(*arguments):
    raise AssertionError("this was stored, and must not be worked out again")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stopped_run_resumes_with_the_same_command_after_its_recipe_has_changed(name, monkeypatch):
    def changed(config, apply):
        return replace(apply(config), optimizer=replace(config.optimizer, learning_rate=1))

    for recipe, apply in presets.RECIPES.items():
        monkeypatch.setitem(presets.RECIPES, recipe, partial(changed, apply=apply))
    folder, before = Path(f"{name}-stopped"), rows(Path(f"{name}-stopped"))
    candidates = {file: file.read_bytes() for file in [*folder.glob("candidates/group-*")]}
    run.main(shlex.split(f"{COMMANDS[name]} --output {folder}"))
    assert rows(folder)[:3] == before and all(file.read_bytes() == kept for file, kept in candidates.items())
    # Another processor rounds differently, and the optimizers magnify that for the smallest gradients.
    last_update = (weights(Path(f"{name}-finished")) - weights(folder / "checkpoints" / "epoch-00002")).norm()
    assert (weights(folder) - weights(Path(f"{name}-finished"))).norm() < 0.1 * last_update
    for old, new in zip(*(base.glob(f"{folder}/pairs.jsonl") for base in (STORED, Path())), strict=True):
        assert old.read_text().count("\n") == new.read_text().count("\n") == 8


def test_a_finished_run_is_known_exported_and_trained_further(capsys):
    run.main(shlex.split(f"{COMMANDS['disco']} --output disco-finished"))
    assert "already finished" in capsys.readouterr().out
    assert len(read_lora(Path("disco-finished/lora.safetensors"))) == 18
    old = json.loads(Path("disco-finished/summary.json").read_text())
    run.main(["--output", "disco-finished", "--epochs", "4"])
    new = json.loads(Path("disco-finished/summary.json").read_text())
    assert new.keys() >= old.keys() and new["before"] == pytest.approx(old["before"], rel=1e-3)


def test_a_config_gives_every_setting_that_it_holds():
    stored = flattened(json.loads(Path("disco-stopped/config.json").read_text()))
    assert flattened(as_json(parse(["--config", "disco-stopped/config.json"]))).items() >= stored.items()


def test_an_adpo_config_trains_as_it_did():
    adpo = parse(["--config", "adpo-stopped/config.json", "--output", "new"]).adpo
    assert (adpo.prompts, adpo.round_epochs, adpo.pairs_per_prompt, adpo.distinguishability) == (6, None, None, False)


def test_each_preset_keeps_the_folder_in_which_its_runs_are():
    recipes = {"mini": "fast", "mini-narrative": "adpo", "flux-dev": "paper", "flux-krea": "paper"}
    recipes |= dict.fromkeys(["z-image", "z-image-turbo", "flux2-klein", "flux2-klein-base"], "fast")
    assert [presets.defaults(name).folder for name in recipes] == [Path(f"runs/{n}-{r}-0") for n, r in recipes.items()]


def test_a_generated_folder_resumes():
    Path("generated/3.png").unlink()
    evaluate(
        [
            "generate",
            "mini",
            "--lora",
            "disco-finished/lora.safetensors",
            "--pictures",
            "4",
            "--steps",
            "4",
            "--output",
            "generated",
        ]
    )
    assert (
        Path("generated/3.png").exists()
        and Path("generated/0.png").read_bytes() == (STORED / "generated/0.png").read_bytes()
    )


def test_scores_compare_and_their_cache_spares_every_measurement(monkeypatch):
    monkeypatch.setattr(scorers, "find_faces", never)
    monkeypatch.setattr(MiniQuality, "__call__", never)
    evaluate(["score", "generated", "--cache", "scores/measurements.sqlite", "--output", "again"])
    old, new = (json.loads(Path(folder, "summary.json").read_text()) for folder in ("scores", "again"))
    for name, interval in old["intervals"].items():
        assert new["intervals"][name] == pytest.approx(interval)
    evaluate(["compare", "scores", "again", "--output", "comparison"])
    assert Path("comparison/comparison.html").read_text().count("<img") >= 8


def test_labels_and_corrections_give_the_same_labels_with_no_question_asked_again(monkeypatch):
    monkeypatch.setattr(MiniRater, "review", never)
    monkeypatch.setattr(MiniRater, "prefer", never)
    old = [label for name in ("train", "test") for label in read_labels(Path(f"labels/{name}.jsonl"))]
    options = "--prompts labels/prompts.jsonl --judge.model mini --candidates 2 --test-share 0.34 --output labels"
    critic(f"label mini-narrative {options}".split())
    assert [label for name in ("train", "test") for label in read_labels(Path(f"labels/{name}.jsonl"))] == old
    assert sorted(label.source for label in old) == ["model"] * 8 + ["person"]


def test_a_critic_has_its_id_and_gives_its_scores():
    tiny_vlm(Path("vlm"))
    loaded, image = load_critic(Path("critic"), "cpu"), torch.arange(56 * 56 * 3).reshape(56, 56, 3).byte()
    assert loaded.id == "critic@3b9ef43c"
    assert loaded([Scene(image, "A scene.", [image])])[0] == pytest.approx(
        [0.00042704, -0.00101616, 0.0003128], rel=0.01
    )


def test_a_bank_remembers_its_faces():
    boxes, embeddings = np.tile(np.float32([0, 0, 50, 50]), (2, 1)), np.eye(8, dtype=np.float32)[2:4]
    faces = Faces(boxes, np.ones(2, np.float32), np.zeros((2, 5, 2), np.float32), embeddings, "made-up", "thorough")
    lookup = Bank(Path("bank.sqlite")).check(Held(b"another picture."), faces, "nothing")
    assert (lookup.used.tolist(), lookup.size) == ([True, False], 3)


def test_every_released_node_is_in_a_saved_workflow():
    used = {node["type"] for file in WORKFLOWS for node in json.loads(file.read_bytes())["nodes"]}
    assert len({kind for kind in used if kind.startswith("DisCo")}) == 17


@pytest.mark.comfy
@pytest.mark.parametrize("file", WORKFLOWS, ids=lambda file: file.stem)
def test_a_saved_workflow_finds_its_sockets_in_their_places_and_runs(file):
    host, workflow = shared_host(), json.loads(file.read_bytes())
    graph = api_graph(host, workflow)
    for node in (node for node in workflow["nodes"] if node["type"].startswith("DisCo")):
        saved, now = [each["name"] for each in node["outputs"]], host.schema(node["type"])["output_name"]
        assert now[: len(saved)] == saved
        widgets = [each["name"] for each in node["inputs"] if "widget" in each]
        assert [name for name in graph[str(node["id"])]["inputs"] if name in widgets] == widgets
    outputs = host.run(with_stand_ins(host, graph))
    assert panels(outputs) or any("text" in shown for shown in outputs.values())


@pytest.mark.comfy
@pytest.mark.browser
def test_the_frontend_keeps_every_wire_and_value_of_a_saved_workflow():
    """It lists optional sockets last, so one that has become optional is not where the file has it."""
    host, workflows = shared_host(), [json.loads(file.read_bytes()) for file in WORKFLOWS]
    install_placeholders(host, workflows)
    stand_in_inputs(host)
    with frontend(host, size=(640, 480)) as ui:
        for workflow in workflows:
            ui.open(workflow)
            sent = ui.api_graph()
            for id, node in api_graph(host, workflow).items():
                assert node["inputs"].items() <= sent[id]["inputs"].items(), (node, sent[id])
            assert ui.page.evaluate(
                "app.graph.nodes.every(node => node.inputs.every((input, slot) =>"
                " input.link == null || app.graph.getLink(input.link).target_slot === slot))"
            )
