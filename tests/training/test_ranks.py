"""Real processes: several ranks, several launchers, signals and kills."""

import signal
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch
from support.runs import (
    arguments,
    epochs_logged,
    finish,
    free_port,
    rows,
    run,
    saved_epochs,
    started,
    wait_until,
    weights,
)

from disco_core.lora import read_lora

FAULTY = Path(__file__).with_name("faulty_rank.py")
# Four groups do not divide over three ranks, and with two updates one of the three is always idle.
GROUPS_OF_21 = (
    "--recipe paper --optimizer.updates 2 --sampling.groups 4 --sampling.group-size 21 --sampling.micro-batch 8"
)
LONG = "--epochs 24 --checkpoints.minutes 0"


def trainer(folder, extra):
    return started("-m", "training.run", *arguments(folder, extra))


def drift(folder, reference):
    """How far two results lie apart, as a share of how far the reference trained."""
    trained = [
        torch.cat([(up @ down).flatten() for down, up in read_lora(path / "lora.safetensors").values()])
        for path in (folder, reference)
    ]
    print("drift:", share := float((trained[0] - trained[1]).norm() / trained[1].norm()))
    return share


@contextmanager
def two_bare_ranks(folder, fault, extra=""):
    """Rank 1 has the fault. No launcher watches over them, so each must notice for itself."""
    world = {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    with ExitStack() as stack:
        yield [
            stack.enter_context(
                started(FAULTY, *arguments(folder, extra), FAULT=own, RANK=rank, LOCAL_RANK=rank, **world)
            )
            for rank, own in enumerate(("none", fault))
        ]


def unbroken(folder, extra):
    with trainer(folder, extra) as process:
        finish(process)
    return folder


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    return run(tmp_path_factory.mktemp("one"), GROUPS_OF_21)


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    return unbroken(tmp_path_factory.mktemp("long"), LONG)


def test_three_ranks_train_the_same_adapter_as_one(one_rank, tmp_path):
    unbroken(tmp_path, f"{GROUPS_OF_21} --gpus 3")
    assert drift(tmp_path, one_rank) < 1e-3
    assert rows(tmp_path)[-1]["eval"] == pytest.approx(rows(one_rank)[-1]["eval"], rel=1e-3)
    assert rows(tmp_path)[-1]["reward"] == pytest.approx(rows(one_rank)[-1]["reward"], rel=1e-3)


@pytest.mark.slow
def test_two_launchers_train_the_same_adapter_as_one_rank(one_rank, tmp_path):
    port, command = free_port(), ["-m", "training.run", *arguments(tmp_path, GROUPS_OF_21)]
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    with (
        started(*torchrun, "--node-rank=0", *command) as first,
        started(*torchrun, "--node-rank=1", *command) as second,
    ):
        assert "The LoRA of epoch" in finish(first)
        assert "The LoRA of epoch" not in finish(second)
    assert drift(tmp_path, one_rank) < 1e-3


def test_sigterm_saves_on_two_ranks_and_one_rank_resumes(long_run, tmp_path):
    rarely_saving = f"{LONG} --checkpoints.minutes 60"
    with trainer(tmp_path, f"{rarely_saving} --gpus 2") as process:
        wait_until(lambda: epochs_logged(tmp_path) >= 3, process)
        process.terminate()
        assert "is saved" in finish(process, 128 + signal.SIGTERM)
    assert 3 <= saved_epochs(tmp_path)[-1] < 24
    assert drift(run(tmp_path, rarely_saving), long_run) < 1e-2


def test_a_run_killed_during_a_save_and_during_an_epoch_equals_an_unbroken_one(long_run, tmp_path):
    with started(FAULTY, *arguments(tmp_path, LONG), FAULT="killed-saving") as process:
        finish(process, -signal.SIGKILL)
    assert saved_epochs(tmp_path) == [1]
    assert any(tmp_path.glob("checkpoints/.*.partial"))
    with trainer(tmp_path, LONG) as process:
        wait_until(lambda: max(saved_epochs(tmp_path)) >= 9, process)
        time.sleep(0.1)
        process.kill()
    unbroken(tmp_path, LONG)
    assert torch.equal(weights(tmp_path), weights(long_run))
    assert [row["epoch"] for row in rows(tmp_path)] == list(range(25))
    assert not any(tmp_path.rglob(".*.partial"))


@pytest.mark.slow
def test_a_nan_on_one_rank_skips_that_update_on_all(tmp_path):
    with two_bare_ranks(tmp_path, "nan") as ranks:
        for rank in ranks:
            finish(rank)
    assert [row["skipped_updates"] for row in rows(tmp_path)[1:]] == [0, 1, 0]
    assert weights(tmp_path).isfinite().all()


def test_when_one_rank_fails_all_exit_with_its_cause(tmp_path):
    with two_bare_ranks(tmp_path, "error") as ranks:
        for rank in ranks:
            output = finish(rank, 1)
            assert "the planted fault" in output
            assert "Traceback" not in output
    assert saved_epochs(tmp_path) == [2]


@pytest.mark.slow
def test_when_one_rank_hangs_the_other_saves_and_gives_up(tmp_path):
    with two_bare_ranks(tmp_path, "hang", "--timeout-minutes 0.25") as (waiting, _):
        assert "--timeout-minutes" in finish(waiting, 1)
    assert saved_epochs(tmp_path) == [2]
