"""Short training runs, in this process and in others."""

import json
import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from safetensors.torch import load_file

from training.common.ranks import Ranks
from training.config.parsing import parse
from training.run import main
from training.session.startup import start

from .assets import ROOT

SHORT = (
    "--epochs 3 --sampling.groups 2 --sampling.group-size 5 --sampling.micro-batch 3 --sampling.steps 4 "
    "--evaluation.steps 3 --evaluation.validation-pictures 4 --evaluation.test-pictures 4 --evaluation.micro-batch 2"
)


def arguments(output, extra=""):
    return [*shlex.split(f"{SHORT} {extra}"), "--output", str(output)]


def run(output, extra="", curves=False):
    """The report's curves are left out unless asked for, since drawing them is a quarter of a short run."""
    with nullcontext() if curves else patch("training.output.report.Report._curves", return_value=""):
        main(arguments(output, extra))
    return output


def parts_of(extra="", output="unused"):
    config = parse(arguments(output, f"{extra} --trackers"))
    return start(config, Ranks())


def rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def epochs_logged(folder):
    """Safe to ask while the run writes."""
    return sum(path.read_text().count("\n") for path in folder.glob("metrics.jsonl")) - 1


def weights(folder):
    tensors = load_file(folder / "lora.safetensors")
    return torch.cat([tensors[name].flatten() for name in sorted(tensors)])


def saved_epochs(folder):
    return sorted(int(path.name.removeprefix("epoch-")) for path in folder.glob("checkpoints/epoch-*"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def started(*words, **variables):
    """Python with these arguments, on one thread, with its output in one pipe."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen(
        [sys.executable, *map(str, words)],
        cwd=ROOT,
        env=environment | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def finish(process, status=0):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == status, output
    return output


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)
