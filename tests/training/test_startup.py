"""A dry run and a run start alike, so they refuse the same input in the same words."""

import re
import shlex
import shutil
from collections import namedtuple
from unittest.mock import Mock

import pytest
import torch
from support.assets import FACE_PACK
from support.families import write_references
from support.judging import endpoint
from support.runs import SHORT, free_port

from disco_core.errors import DiscoError
from disco_core.faces.pipeline import Pipeline
from disco_core.lora import Factors, save_lora
from training.evaluate.__main__ import main as evaluate
from training.run import main
from training.session import model

NARRATIVE = "mini-narrative --optimizer.updates 1"
BAD_INPUTS = {
    "--epochs 0": "epochs",
    "--reward.weights.count -1": "not negative",
    "--prompts.file missing.txt": "no prompts file",
    "--prompts.file vague.txt": "line 1",
    "--evaluation.prompts gone.jsonl": "reference .* is missing",
    "--prompts.file references.jsonl": "draws from text alone",
    "--lora.start-from missing.safetensors": "no LoRA at",
    "--lora.start-from other.safetensors": "changes proj_out",
    "--model.source missing.safetensors": "no miniature weights",
    "--model.source other.safetensors": "does not hold the weights of mini",
    "--faces.pack misspelt": "was not found",
    "--faces.pack damaged": "no detector and no embedder",
    "--quality.model hpsv3 --quality.servers 127.0.0.1:1": "not a reward server's address",
    "--memory-gb 0.0001": "will not fit",
    "--output vague.txt/run": "vague.txt is a file",
    "--output .": "already holds lora.safetensors",
    "--config other.toml --recipe fast": "would override",
    "mini-photo --model.vae missing": "TAEF2's decoder is missing",
    "mini --recipe adpo --optimizer.updates 1": "needs references",
    f"{NARRATIVE} --adpo.critic damaged": "is not a critic",
    f"{NARRATIVE} --adpo.judge.url nowhere": "must look like https://host/v1",
    f"{NARRATIVE} --adpo.judge.retries 0 --adpo.judge.url http://127.0.0.1:{{port}}/v1": "Cannot reach the judge",
}


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "damaged").mkdir()
    write_references(tmp_path)
    files = {
        "vague.txt": "Some friends",
        "gone.jsonl": '{"prompt": "Two men", "references": ["gone.png"]}',
        "references.jsonl": '{"prompt": "Two men", "references": ["a.png"]}',
        "other.toml": 'recipe = "paper"\n[reward]\ngroup_term = "leave-one-out"',
        "lora.safetensors": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    save_lora({"proj_out": Factors(torch.ones(2, 128), torch.ones(32, 2))}, tmp_path / "other.safetensors")


def refusals(options):
    messages = []
    for mode in ("--dry-run", ""):
        with pytest.raises((DiscoError, OSError)) as error:
            main(shlex.split(f"{SHORT} {options} {mode}"))
        messages.append(str(error.value))
    return messages


@pytest.mark.parametrize("options", BAD_INPUTS)
def test_a_dry_run_and_a_run_refuse_with_the_same_message(options):
    dry, real = refusals(options.format(port=free_port()))
    assert dry == real and re.search(BAD_INPUTS[options], dry)


def test_both_refuse_a_disk_that_is_too_small(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: namedtuple("Usage", "free")(1000))
    assert refusals("") == ["runs/mini-fast-0 needs 0.0 GB, and has 0.0 GB free."] * 2


def test_generate_and_run_refuse_a_large_model_on_a_cpu_before_loading_it(monkeypatch):
    monkeypatch.setattr(model, "MOST_CPU_PARAMETERS", 1000)
    for command, words in ((main, []), (evaluate, ["generate", "--output", "images"])):
        with pytest.raises(DiscoError, match="needs a GPU"):
            command(words)


def test_a_dry_run_counts_the_prompts_and_says_when_none_is_held_out(tmp_path, capsys):
    (tmp_path / "prompts.txt").write_text("Two men\nTwo women\nFive friends\n")
    main(["--dry-run", "--prompts.file", "prompts.txt", "--evaluation.prompts", "prompts.txt"])
    printed = capsys.readouterr().out
    assert "2 for 2, 1 for 5" in printed and "3 of the 3 evaluation prompts are also training prompts" in printed
    main(["--dry-run"])
    assert "also training prompts" not in capsys.readouterr().out


def test_a_judge_is_checked_on_the_route_that_it_will_be_asked_on():
    with endpoint() as (url, asked):
        dry, real = refusals(f"{NARRATIVE} --adpo.judge.url {url.removesuffix('/v1')}")
        assert dry == real and "status 404" in dry
        main(shlex.split(f"{SHORT} {NARRATIVE} --adpo.judge.url {url} --dry-run"))
    assert asked == []


def test_keeping_every_checkpoint_needs_room_only_for_those_that_are_written(monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: namedtuple("Usage", "free")(1e8))
    main(shlex.split(f"{SHORT} --checkpoints.keep 100000 --dry-run"))
    assert "needs 0.0 GB" in capsys.readouterr().out


def test_a_model_that_cannot_be_had_is_refused_after_an_estimate_of_one_night(monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.snapshot_download", Mock(side_effect=OSError("gated")))
    monkeypatch.setattr("training.session.dry_run.H100_FLOPS", 69e12)  # a 4090's share of its peak
    with pytest.raises(DiscoError, match="gated"):
        main(shlex.split("z-image-turbo --dry-run --memory-gb 24"))
    assert 2 < float(re.search(r"hours +([\d.]+)", capsys.readouterr().out)[1]) <= 12


def test_a_dry_run_finds_an_embedder_that_cannot_run(monkeypatch):
    monkeypatch.setattr(Pipeline, "embed_aligned", Mock(side_effect=DiscoError("no such operator")))
    with pytest.raises(DiscoError, match="no such operator"):
        main(shlex.split(f"{SHORT} --faces.pack {FACE_PACK} --dry-run"))
