import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file, save_file
from support.runs import parts_of, rows, run, saved_epochs, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from disco_core.errors import DiscoError
from disco_core.files import remove
from disco_core.lora import Factors, read_lora, save_lora
from disco_core.metrics import METRIC_TITLES, UNIQUE
from training.common.intervals import Estimate
from training.config.schema import Config
from training.evaluate.compare import compare
from training.evaluate.options import CompareOptions
from training.export import Export, export
from training.families import FAMILIES
from training.mini import world
from training.mini.cartoon import CARTOON_MODELS
from training.mini.scorers import MiniQuality, find_faces
from training.run import main
from training.tasks import make_task
from training.trainer.loop import Trainer
from training.trainer.validation import Outcome


def interrupted(folder, extra="", after=2):
    """A run that meets an error once it has trained `after` epochs."""
    train_epoch = Trainer.train_epoch

    def failing(trainer, epoch):
        figures = train_epoch(trainer, epoch)
        if epoch == after:
            raise DiscoError("interrupted")
        return figures

    with pytest.MonkeyPatch.context() as patch, pytest.raises(DiscoError, match="interrupted"):
        patch.setattr(Trainer, "train_epoch", failing)
        run(folder, extra)
    return folder


@pytest.fixture(scope="module")
def stopped_once(tmp_path_factory):
    return interrupted(tmp_path_factory.mktemp("stopped"))


@pytest.fixture
def stopped(stopped_once, tmp_path):
    return shutil.copytree(stopped_once, tmp_path / "run")


def test_a_run_writes_its_files(finished):
    summary = json.loads((finished / "summary.json").read_text())
    assert summary["before"].keys() == summary["after"].keys() == {*METRIC_TITLES, "passed", "with_damage", "quality"}
    assert [row["epoch"] for row in rows(finished)] == [0, 1, 2, 3]
    last = rows(finished)[-1]
    terms = {f"{kind}/{term}" for kind in ("reward", "spread") for term in ("intra", "group", "count", "quality")}
    assert last.keys() >= {*terms, "kl", "clip_fraction", "gradient_norm", "seconds/sample", "seconds/learn", "eval"}
    assert summary["train_seconds"] == pytest.approx(sum(row.get("seconds/epoch", 0) for row in rows(finished)))
    assert (finished / "report.html").read_text().count("<image ") == 8
    board = EventAccumulator(str(finished / "tensorboard" / "disco")).Reload()
    assert board.Scalars("kl")[-1].value == pytest.approx(last["kl"])
    assert [event.step for event in board.Scalars("eval/count_accuracy")] == [0, 3]


def test_a_checkpoint_holds_the_adapter_and_no_base_weights(finished):
    checkpoint = finished / "checkpoints" / "epoch-00003"
    assert torch.equal(weights(checkpoint), weights(finished))
    assert (checkpoint / "state.safetensors").stat().st_size < 4.01 * weights(finished).nbytes


def test_a_failure_saves_the_last_whole_epoch_and_keeps_the_report_current(stopped):
    assert saved_epochs(stopped) == [2]
    assert "Running" in (stopped / "report.html").read_text()
    assert not (stopped / "lora.safetensors").exists()


def test_a_resumed_run_equals_an_unbroken_one(stopped, finished):
    run(stopped, "--checkpoints.keep 1")
    assert torch.equal(weights(stopped), weights(finished))
    assert [row.get("reward") for row in rows(stopped)] == [row.get("reward") for row in rows(finished)]
    assert not (stopped / "failure.txt").exists()


@pytest.mark.parametrize("lost", ["", "epoch-00000/pictures.json", "epoch-00000/1000001.png"])
def test_a_run_finishes_after_its_images_were_tidied_away(stopped, lost):
    remove(stopped / "samples" / lost)
    assert (run(stopped) / "summary.json").exists()


def test_the_stored_settings_hold_for_all_that_the_command_leaves_out(stopped, finished):
    main(["--output", str(stopped)])
    assert torch.equal(weights(stopped), weights(finished))


def test_the_folder_alone_goes_on_with_a_run_that_stopped_before_its_first_checkpoint(tmp_path, capsys):
    with pytest.raises(DiscoError, match="will not fit"):
        run(tmp_path, "--recipe sft --memory-gb 0.0001")
    capsys.readouterr()
    main(["--output", str(tmp_path), "--memory-gb", "None", "--dry-run"])
    assert "recipe sft, 3 epochs" in capsys.readouterr().out


def test_a_run_in_the_default_folder_neither_gains_an_output_nor_blocks_a_download(
    stopped, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(stopped, Path("runs", "mini-fast-0"), ignore=shutil.ignore_patterns("runs"))
    stored = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(stored | {"output": None}))
    main(["--download-only", "--sampling.steps", "5"])
    assert "Everything that this run needs" in capsys.readouterr().out
    main([])
    assert json.loads((folder / "config.json").read_text())["output"] is None


def test_more_epochs_go_on_from_a_finished_run_with_its_optimizer(tmp_path):
    steady = "--optimizer.final-rate-share 1"
    run(tmp_path / "whole", f"{steady} --epochs 4")
    run(tmp_path / "longer", f"{steady} --epochs 2")
    with pytest.raises(DiscoError, match="will not fit"):  # a failed start must leave it finished
        run(tmp_path / "longer", "--epochs 4 --memory-gb 0.0001")
    assert json.loads((tmp_path / "longer" / "config.json").read_text())["epochs"] == 2
    run(tmp_path / "longer", "--epochs 4 --evaluation.every 3")
    assert ["eval" in row for row in rows(tmp_path / "longer")] == [True, False, True, True, True]
    assert torch.equal(*(weights(tmp_path / name / "checkpoints" / "epoch-00004") for name in ("whole", "longer")))
    shutil.rmtree(tmp_path / "longer" / "checkpoints")
    with pytest.raises(DiscoError, match="no checkpoint to go on from"):
        run(tmp_path / "longer", "--epochs 5")


def test_a_run_that_finds_no_face_stops_early_and_a_short_one_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("training.scorers.find_faces", lambda images: [faces[:0] for faces in find_faces(images)])
    run(tmp_path, "--epochs 1 --sampling.group-size 50 --sampling.micro-batch 50")
    assert "No face was found in the last 100 training images" in capsys.readouterr().out
    with pytest.raises(DiscoError, match="No face was found in the last 200"):
        main(["--output", str(tmp_path), "--epochs", "50"])
    assert saved_epochs(tmp_path)[-1] == 2


def test_an_error_without_a_message_is_named_in_the_failure_file(tmp_path, monkeypatch):
    def exhausted(trainer, epoch):
        raise MemoryError

    monkeypatch.setattr(Trainer, "train_epoch", exhausted)
    with pytest.raises(MemoryError):
        run(tmp_path)
    assert (tmp_path / "failure.txt").read_text() == "Rank 0 failed: MemoryError"


def test_a_runs_folder_is_exported_and_other_commands_name_the_right_step(finished, stopped, tmp_path):
    assert "Wrote 18 modules" in export(Export(str(finished), tmp_path / "out.safetensors"))
    with pytest.raises(DiscoError, match=r"has not finished.*epoch-00002"):
        export(Export(str(stopped), tmp_path / "other.safetensors"))
    with pytest.raises(DiscoError, match=r"is a training run.*generate --lora"):
        compare(CompareOptions((finished, stopped), tmp_path / "comparison"))


def test_a_changed_config_is_refused_with_the_difference(stopped):
    with pytest.raises(DiscoError, match=r"--seed: was 0, now 1\n  --grpo.kl-weight: was 0.01, now 0.5"):
        run(stopped, "--seed 1 --grpo.kl-weight 0.5")
    assert saved_epochs(stopped) == [2]


def test_prompts_that_changed_under_the_same_name_are_refused(tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("Two people in a boat\nThree friends <b>skiing</b>\n")
    interrupted(tmp_path / "run", f"--prompts.file {prompts}", after=1)
    prompts.write_text("Two people in a boat\n")
    with pytest.raises(DiscoError, match="the training prompts changed"):
        run(tmp_path / "run", f"--prompts.file {prompts}")


def test_a_base_model_that_changed_under_the_same_name_is_refused(stopped, tmp_path, monkeypatch):
    other = {name: 1.01 * weight for name, weight in load_file(world.BASE_WEIGHTS).items()}
    save_file(other, tmp_path / "base.safetensors")
    monkeypatch.setitem(
        FAMILIES, "mini", replace(CARTOON_MODELS["mini"], weights=tmp_path / "base.safetensors").family()
    )
    with pytest.raises(DiscoError, match="the base model changed"):
        run(stopped)


def test_a_finished_run_is_never_overwritten(finished, capsys):
    stamps = {path: path.stat().st_mtime_ns for path in finished.rglob("*")}
    run(finished)
    assert "already finished" in capsys.readouterr().out
    with pytest.raises(DiscoError, match="--epochs must be more than that"):
        run(finished, "--epochs 2")
    assert stamps == {path: path.stat().st_mtime_ns for path in finished.rglob("*")}


@pytest.mark.parametrize("name", ["lora.safetensors", "config.json", "summary.json"])
def test_someone_elses_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"seed": 0}')
    with pytest.raises(DiscoError, match=f"already holds {name}"):
        run(tmp_path)


def test_two_runs_cannot_share_a_folder(stopped):
    with FileLock(stopped / ".lock"), pytest.raises(DiscoError, match="Another process is training"):
        run(stopped)


def test_a_run_that_never_began_can_be_corrected(tmp_path):
    with pytest.raises(DiscoError, match="no LoRA at"):
        run(tmp_path, "--lora.start-from missing.safetensors")
    assert (run(tmp_path, "--epochs 1 --recipe sft") / "lora.safetensors").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("state.safetensors", "cut", "epoch-00002 is damaged"), ("state.json", '{"version": 2}', "has format 2")],
)
def test_an_unreadable_checkpoint_is_named_and_kept(stopped, name, content, cause):
    (stopped / "checkpoints" / "epoch-00002" / name).write_text(content)
    with pytest.raises(DiscoError, match=cause):
        run(stopped)
    assert saved_epochs(stopped) == [2]


def outcome_of(metrics):
    return Outcome({name: Estimate(value, None, None) for name, value in metrics.items()}, [])


def test_checkpoints_rotate_and_the_best_is_the_result(tmp_path, monkeypatch):
    merits = iter([0, 1, 90, 2, 3, 4])
    scripted = lambda held_out: outcome_of(dict.fromkeys(METRIC_TITLES, next(merits)))  # noqa: E731
    monkeypatch.setattr("training.trainer.validation.Validator.validate", scripted)
    monkeypatch.setattr("training.output.report.Report.write", lambda *arguments: None)
    run(tmp_path, "--epochs 5 --evaluation.every 1 --checkpoints.minutes 0")
    assert saved_epochs(tmp_path) == [2, 4, 5]
    assert torch.equal(weights(tmp_path), weights(tmp_path / "checkpoints" / "epoch-00002"))

    (tmp_path / "summary.json").unlink()
    shutil.rmtree(tmp_path / "checkpoints" / "epoch-00002")
    run(tmp_path, "--epochs 5 --evaluation.every 1")
    assert torch.equal(weights(tmp_path), weights(tmp_path / "checkpoints" / "epoch-00005"))


def run_validated_as(folder, monkeypatch, *validations):
    """Each is the percent of images without clones, and that with a damaged face, of 100."""
    metrics = (
        dict.fromkeys(METRIC_TITLES, 90) | {UNIQUE: unique, "with_damage": damaged} for unique, damaged in validations
    )
    monkeypatch.setattr("training.trainer.validation.Validator.validate", lambda validator: outcome_of(next(metrics)))
    monkeypatch.setattr("training.output.report.Report.write", lambda *arguments: None)
    often = "--evaluation.every 1 --evaluation.validation-pictures 100 --sampling.groups 1"
    return json.loads((run(folder, f"--epochs {len(validations) - 1} {often}") / "summary.json").read_text())


def test_the_latest_checkpoint_within_chance_of_the_best_is_exported_and_never_one_that_damages(tmp_path, monkeypatch):
    assert run_validated_as(tmp_path, monkeypatch, (10, 5), (60, 5), (57, 5), (50, 5), (100, 20))["best_epoch"] == 2


def test_a_run_whose_every_checkpoint_damages_faces_exports_none(tmp_path, monkeypatch):
    with pytest.raises(DiscoError, match="Every checkpoint damages more faces"):
        run_validated_as(tmp_path, monkeypatch, (10, 5), (100, 30))
    assert not (tmp_path / "lora.safetensors").exists() and saved_epochs(tmp_path) == [1]


def test_extra_faces_and_lost_quality_count_against_a_checkpoint():
    def row(epoch, spread, quality):
        return {"epoch": epoch, "eval": dict(zip(METRIC_TITLES, (90, 90, spread), strict=True), quality=quality)}

    history = [row(0, 50, 10), row(1, 97, 10), row(2, 110, 10), row(3, 100, 8)]
    assert max(history, key=lambda each: make_task(Config()).checkpoint_score(each["eval"], history[0]))["epoch"] == 1


def test_a_failing_scorer_stops_the_run_and_never_becomes_a_zero(stopped, monkeypatch):
    def broken(self, images, prompts):
        raise DiscoError("the scorer broke")

    monkeypatch.setattr(MiniQuality, "__call__", broken)
    with pytest.raises(DiscoError, match="the scorer broke"):
        run(stopped)
    assert saved_epochs(stopped) == [2]


def test_a_run_starts_from_an_existing_lora_of_any_lower_rank(finished):
    start = read_lora(finished / "lora.safetensors")
    parts = parts_of(f"--lora.start-from {finished / 'lora.safetensors'} --lora.rank 24 --lora.alpha 7")
    held = parts.trainer.learner.adapter.export(parts.trainer.learner.weights)
    assert all(
        torch.allclose(held[name].up @ held[name].down, up @ down, atol=1e-7) for name, (down, up) in start.items()
    )


def test_a_starting_lora_that_does_not_fit_is_refused(finished, tmp_path):
    with pytest.raises(DiscoError, match=r"Pass --lora\.rank 16"):
        parts_of(f"--lora.start-from {finished / 'lora.safetensors'} --lora.rank 4")
    save_lora({"proj_out": Factors(torch.ones(2, 128), torch.ones(32, 2))}, tmp_path / "other.safetensors")
    with pytest.raises(DiscoError, match="changes proj_out"):
        parts_of(f"--lora.start-from {tmp_path / 'other.safetensors'}")
