import json
import shlex

import pytest
import torch
from filelock import FileLock
from support.pipelines import build_flux_pipeline
from support.runs import finish, parts_of, started

from disco_core.errors import DiscoError
from disco_core.images import read_picture
from disco_core.lora import Factors, save_lora
from disco_core.metrics import METRIC_TITLES
from training.config.presets import MINIATURE_CAVEAT
from training.evaluate import generate as command
from training.evaluate.__main__ import main

pytestmark = pytest.mark.evaluation

SHORT = "--pictures 5 --steps 3 --micro-batch 2"


def generate(folder, extra="", short=SHORT):
    main(["generate", *shlex.split(f"{short} {extra}"), "--output", str(folder)])
    return pictures_in(folder)


def pictures_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.png")}


def random_lora(shapes, target):
    generator = torch.Generator().manual_seed(0)
    lora = {
        name: Factors(*(0.1 * torch.randn(shape, generator=generator) for shape in [(rank, inputs), (outputs, rank)]))
        for name, (outputs, inputs, rank) in shapes.items()
    }
    save_lora(lora, target)
    return lora


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("unbroken"))


def test_pictures_and_figures_are_those_of_the_trainer_s_own_test(tmp_path, unbroken, capsys):
    lora = random_lora({"transformer_blocks.0.ff.net.2": (128, 512, 3)}, tmp_path / "lora.safetensors")
    assert generate(tmp_path / "drawn", f"--lora {tmp_path / 'lora.safetensors'}") != unbroken
    parts = parts_of("--evaluation.test-pictures 5")
    adapter = parts.trainer.learner.adapter
    adapter.start = lora
    adapter.install(adapter.starting_weights(torch.Generator()))
    outcome = parts.validator.test()
    for image, caption in outcome.shown:
        image.save(tmp_path / "theirs.png")
        ours, theirs = (
            read_picture(tmp_path / "drawn" / f"{caption['seed']}.png"),
            read_picture(tmp_path / "theirs.png"),
        )
        assert (ours.int() - theirs).abs().max() <= 1

    main(["score", str(tmp_path / "drawn"), "--output", str(tmp_path / "scores")])
    summary = json.loads((tmp_path / "scores" / "summary.json").read_bytes())
    found = {name: summary[name] for name in METRIC_TITLES} | {"quality": summary["quality"]["mini"]}
    found |= {"passed": 20 * summary["verdicts"]["Passed"], "with_damage": 20 * summary["with_damage"]}
    assert found == pytest.approx(outcome.metrics, abs=0.01)
    assert all(summary["intervals"][name][1:] == pytest.approx(outcome.intervals[name]) for name in METRIC_TITLES)
    assert MINIATURE_CAVEAT in capsys.readouterr().out
    assert "This is the miniature" in (tmp_path / "scores" / "report.html").read_text(encoding="utf-8")


def test_a_run_stopped_during_a_write_resumes_to_the_same_pictures(tmp_path, unbroken, monkeypatch):
    save = command.Image.Image.save

    def disk_full(image, path, kind):
        save(image, path, kind)
        if path.name.startswith(".3.png"):
            raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(command.Image.Image, "save", disk_full)
        generate(tmp_path)
    assert sorted(pictures_in(tmp_path)) == ["0.png", "1.png", "2.png"]
    (tmp_path / ".4.png.0.partial").touch()
    kept = (tmp_path / "2.png").stat().st_ino
    assert generate(tmp_path) == unbroken
    assert (tmp_path / "2.png").stat().st_ino == kept and not list(tmp_path.glob(".*.partial"))
    monkeypatch.setattr(command, "load_model", None)  # a finished folder loads no model
    assert generate(tmp_path, "--micro-batch 3") == unbroken


def test_a_rank_draws_its_share_of_the_batches_that_are_left(tmp_path, unbroken, monkeypatch):
    monkeypatch.setattr(command.Ranks, "share", lambda ranks, items: items[1::2])
    assert generate(tmp_path) == {name: unbroken[name] for name in ("2.png", "3.png")}
    assert sorted(generate(tmp_path)) == ["2.png", "3.png", "4.png"]


@pytest.mark.slow
def test_two_ranks_draw_what_one_does(tmp_path, unbroken):
    with started("-m", "training.evaluate", "generate", *SHORT.split(), "--gpus", 2, "--output", tmp_path) as process:
        assert finish(process).count("5 pictures by the miniature") == 1
    assert pictures_in(tmp_path) == unbroken


def test_other_settings_prompts_or_weights_do_not_resume(tmp_path):
    prompts, lora, folder = tmp_path / "prompts.txt", tmp_path / "lora.safetensors", tmp_path / "drawn"
    prompts.write_text("Two men")
    random_lora({"x_embedder": (128, 64, 1)}, lora)
    generate(folder, options := f"--prompts {prompts} --lora {lora}")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    prompts.write_text("Two women")
    random_lora({"x_embedder": (128, 64, 2)}, lora)
    with pytest.raises(DiscoError, match=r"steps: was 3, now 4\n  prompts: was .*\n  lora: was"):
        generate(folder, f"{options} --steps 4")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_folder_that_is_someone_else_s_or_in_use_is_refused(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(DiscoError, match="Another process"):
        generate(tmp_path)
    (tmp_path / "0.png").write_text("mine")
    with pytest.raises(DiscoError, match=r"already holds 0\.png"):
        generate(tmp_path)
    assert pictures_in(tmp_path) == {"0.png": b"mine"}


def test_a_lora_for_another_model_is_refused_and_does_not_spoil_the_folder(tmp_path, unbroken):
    random_lora({"single_transformer_blocks.0.attn.to_q": (3072, 3072, 1)}, tmp_path / "flux.safetensors")
    with pytest.raises(DiscoError, match=r"no such layer.*FLUX\.1"):
        generate(tmp_path / "drawn", f"--lora {tmp_path / 'flux.safetensors'}")
    assert generate(tmp_path / "drawn") == unbroken


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("--size 512", "only at 144"),
        ("--pictures 0", "greater than or equal to 1"),
        ("--lora-alpha 2", "need --lora"),
        ("--guidance nan", "guidance: it must be"),
    ],
)
def test_impossible_options_are_refused(tmp_path, extra, message):
    with pytest.raises(DiscoError, match=message):
        generate(tmp_path, extra)


def test_geneval2_s_scorer_finds_a_picture_under_each_prompt_s_exact_text(tmp_path):
    texts, data = ["a green kettle", " two café chairs "], tmp_path / "geneval2_data.jsonl"
    data.write_text("".join(json.dumps({"prompt": text, "vqa_list": []}) + "\n" for text in texts))
    options = f"flux-dev --source {build_flux_pipeline(tmp_path / 'flux')} --size 32 --steps 1 --geneval2 {data}"
    generate(tmp_path / "drawn", short=options)
    paths = json.loads((tmp_path / "drawn" / "image_paths.json").read_text(encoding="ascii"))
    assert paths == {text: str((tmp_path / "drawn" / f"{index}.png").resolve()) for index, text in enumerate(texts)}
    assert read_picture(tmp_path / "drawn" / "1.png").shape == (32, 32, 3)
    with pytest.raises(DiscoError, match="own scorer"):
        main(["score", str(tmp_path / "drawn"), "--output", str(tmp_path / "scores")])
    data.write_text('\n{"prompt": "Two men"}')
    with pytest.raises(DiscoError, match="line 2: expected a GenEval2 object"):
        generate(tmp_path / "other", short=options)


def test_a_first_seed_moves_every_seed_and_a_strength_scales_the_lora(tmp_path, unbroken):
    (prompts := tmp_path / "one.txt").write_text("Three people\n")
    plain, later = (generate(tmp_path / f"from {n}", f"--prompts {prompts} --first-seed {n}") for n in (0, 2))
    assert later["0.png"] == plain["2.png"] != plain["0.png"]
    ((name, (down, up)),) = random_lora(
        {"transformer_blocks.0.ff.net.2": (128, 512, 3)}, tmp_path / "a.safetensors"
    ).items()
    save_lora({name: Factors(down, up / 2)}, tmp_path / "half.safetensors")
    half = generate(tmp_path / "half", f"--lora {tmp_path / 'a.safetensors'} --lora-strength 0.5")
    assert half == generate(tmp_path / "same", f"--lora {tmp_path / 'half.safetensors'}") != unbroken
    with pytest.raises(DiscoError, match="first_seed: was 2"):
        generate(tmp_path / "from 2", f"--prompts {prompts}")
