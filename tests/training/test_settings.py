import json
import shlex
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.runs import finish, started

from disco_core.errors import DiscoError
from training.config.parsing import as_json, parse
from training.config.sizes import parse_size, width_and_height


def parsed(line):
    return parse(shlex.split(line))


def test_the_flux_presets_are_the_papers():
    dev, krea = parsed("flux-dev"), parsed("--seed 3 flux-krea")
    assert (dev.recipe, krea.recipe, dev.model.guidance, krea.model.guidance) == ("paper", "paper", 3.5, 4.5)
    assert (dev.epochs, dev.sampling.group_size, dev.sampling.steps, dev.sampling.size) == (480, 21, 14, 512)
    assert {term: weight for term, weight in asdict(dev.reward.weights).items() if weight} == {
        "intra": 0.5,
        "group": 0.1,
        "count": 0.15,
        "quality": 0.15,
    }
    assert (dev.reward.group_term, dev.reward.discount_missing, dev.reward.grain_penalty) == ("leave-one-out", False, 0)
    assert (dev.quality.model, dev.evaluation.quality, dev.faces.pack) == ("hpsv3", "hpsv2.1", "antelopev2")


def test_the_command_line_beats_the_file_which_beats_the_recipe(tmp_path):
    (file := tmp_path / "run.toml").write_text(
        'preset = "flux-krea"\nrecipe = "fast"\nseed = 1\n[lora]\nrank = 9\n[quality]\nmodel = "None"'
    )
    config = parsed(f"--config {file} --seed 2")
    assert (config.preset, config.seed, config.lora.rank, config.objective) == ("flux-krea", 2, 9, "direct")
    assert config.quality.model is None
    assert parsed(f"--config {file} --recipe paper").objective == "grpo"


def test_settings_that_the_objective_would_ignore_are_refused():
    with pytest.raises(DiscoError, match="grpo settings do nothing"):
        parsed("z-image-turbo --grpo.noise 0.3")
    assert parsed("z-image-turbo --grpo.noise 0.3 --objective grpo").grpo.noise == 0.3
    with pytest.raises(DiscoError, match="cartoons have no gradient"):
        parsed("mini --objective direct")


@given(st.integers(1, 8192), st.integers(1, 8192), st.sampled_from(["x", "X", " × "]))
def test_a_size_has_one_spelling(width, height, times):
    size = parse_size(f"{width}{times}{height}")
    assert width_and_height(size) == (width, height) and parse_size(size) == size
    assert parse_size(f"{width}{times}{width}") == width


def test_a_size_may_be_a_width_and_height_on_the_command_line_or_in_a_file(tmp_path):
    (file := tmp_path / "run.toml").write_text('preset = "z-image"\n[evaluation]\nsize = "1344x768"')
    settings = as_json(parsed(f"--config {file} --sampling.size 768x512"))
    assert (settings["sampling"]["size"], settings["evaluation"]["size"]) == ("768x512", "1344x768")


@pytest.mark.parametrize("line", ["--recipe fast", "flux-krea", "z-image"])
def test_a_runs_config_is_refused_for_another_preset_or_recipe(tmp_path, line):
    (file := tmp_path / "config.json").write_text(json.dumps(as_json(parsed("flux-dev"))))
    with pytest.raises(DiscoError, match="is for flux-dev with the recipe paper, and would override"):
        parsed(f"--config {file} {line}")


def test_a_file_as_windows_saves_it(tmp_path):
    (file := tmp_path / "run.toml").write_bytes(b"\xef\xbb\xbf[Optimizer]\r\n\r\nlearning-rate = 5e-4\r\n")
    assert parsed(f"--config {file}").optimizer.learning_rate == 5e-4


@pytest.mark.parametrize(
    ("preset", "recipe"), [("mini", "fast"), ("flux-dev", "paper"), ("flux-krea", "sft"), ("mini-narrative", "adpo")]
)
def test_a_runs_config_json_gives_the_same_settings(tmp_path, preset, recipe):
    settings = as_json(parsed(f"{preset} --recipe {recipe} --seed 5"))
    (file := tmp_path / "config.json").write_text(json.dumps(settings))
    assert as_json(parsed(f"--config {file}")) == settings


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "[optimizer]\nlerning_rate = 1", r"optimizer\.lerning_rate: no such setting"),
        ("a.toml", "[reward.weights]\nintro = 1", r"reward\.weights\.intro: no such setting"),
        ("a.toml", 'epochs = "many"', "epochs: .* not 'many'"),
        ("a.toml", '[model]\nprecision = "fp16"', "model.precision: .* not 'fp16'"),
        ("a.toml", 'preset = "flux"', "preset: .* not 'flux'"),
        ("a.toml", "seed = 1\nepochs == 2", "line 2"),
        ("a.json", '{"seed": 1, "seed": 2}', "seed is set twice"),
        ("a.json", "[1]", "no table of settings"),
        ("a.toml", "", "no table of settings"),
        ("a.toml", r'output = "D:\runs\test"', "write paths with /"),
        ("a.json", '{"version": 2}', "another release"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(DiscoError, match=rf"(?s){name}.*{cause}"):
        parsed(f"--config {tmp_path / name}")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--epochs 0", "epochs"),
        ("--optimizer.learning-rate nan", "learning_rate"),
        ("--sampling.group-size 1", "group_size"),
        ("flux-dev --sampling.groups 21", "must divide"),
        ("--grpo.window 40", "less than"),
        ("--sampling.size 512", "only at 144"),
        ("flux-dev --sampling.size 768x", "such as 512 or 768x512"),
        ("flux-dev --evaluation.size 0x512", "from 1 to 8,192"),
        ("mini --model.vae taef2", "only mini-photo"),
        ("mini-photo --faces.pack mini", "only the miniature"),
        ("flux-dev --faces.pack mini", "only the miniature"),
    ],
)
def test_settings_that_cannot_work_are_refused(line, cause):
    with pytest.raises(DiscoError, match=cause):
        parsed(line)


@pytest.mark.parametrize("line", ["--epocs 3", "flux-dev --model.precision fp16", "flux"])
def test_a_mistyped_option_is_an_error(line):
    with pytest.raises(SystemExit, match="2"):
        parsed(line)


def test_help_shows_the_presets_defaults_and_loads_no_model_library():
    with started("-X", "importtime", "-m", "training.run", "flux-krea", "--help", COLUMNS=200) as process:
        output = finish(process)
    assert "FLUX.1-Krea-dev" in output
    assert not any(line.endswith((" torch", " diffusers")) for line in output.splitlines() if "import time" in line)
