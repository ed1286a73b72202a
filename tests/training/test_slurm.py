"""scripts/train.sbatch for real, on one node of two CPU ranks, with stand-ins for Slurm's three commands."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.assets import ROOT
from support.quality import build_hpsv3
from support.runs import arguments, epochs_logged, free_port, rows, saved_epochs, wait_until

pytestmark = pytest.mark.hps

SLURM = {
    "srun": 'shift; echo $$ > "$STATE/step"; SLURM_NODEID=0 exec "$@"',
    "scancel": 'kill "$(cat "$STATE/step")"',
    "scontrol": 'if [ "$1" = show ]; then echo 127.0.0.1; else echo "$@" > "$STATE/requeued"; fi',
}


@pytest.mark.slow
def test_near_its_time_limit_the_job_saves_stops_its_server_and_requeues(tmp_path):
    for name, body in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    port, run = free_port(), tmp_path / "run"
    environment = os.environ | {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "STATE": str(tmp_path),
        **{"SLURM_JOB_ID": "77", "SLURM_JOB_NODELIST": "here", "SLURM_NNODES": "1", "TRAINERS_PER_NODE": "2"},
        **{"MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        **{"REWARD_PORT": str(port), "REWARD_DEVICE": "cpu", "REWARD_FOLDER": str(build_hpsv3(tmp_path / "hps"))},
    }
    options = arguments(run, "--epochs 500 --quality.model hpsv3 --sampling.group-size 2")
    with subprocess.Popen(
        ["bash", "scripts/train.sbatch", "mini", *options],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        wait_until(lambda: epochs_logged(run) >= 2, job)
        job.send_signal(signal.SIGUSR1)
        assert "is saved" in job.communicate(timeout=300)[0]
    assert (tmp_path / "requeued").read_text() == "requeue 77\n"
    assert saved_epochs(run)[-1] >= 2
    assert rows(run)[1]["spread/quality"] > 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
