"""`--gpus N`: start N ranks of this same command on this machine."""

import os
import sys
from collections.abc import Sequence

import torch
from torch.distributed import run as torchrun
from torch.distributed.elastic.multiprocessing import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from disco_core.errors import DiscoError

SECONDS_TO_SAVE = 300  # torchrun's own 30 are too few for gigabytes on a shared disk


def launch(ranks: int, arguments: Sequence[str], module: str = "training.run") -> None:
    if 0 < torch.cuda.device_count() < ranks:
        raise DiscoError(f"--gpus {ranks} is more than the {torch.cuda.device_count()} that this machine shows.")
    os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", str(SECONDS_TO_SAVE))
    os.environ.setdefault("OMP_NUM_THREADS", str(max(torch.get_num_threads() // ranks, 1)))
    options = [
        f"--nproc-per-node={ranks}",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    try:
        torchrun.run(torchrun.parse_args([*options, "--module", "--", module, *arguments]))
    except SignalException as stop:
        sys.exit(128 + stop.sigval)
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        raise DiscoError(f"Rank {rank} ended with status {failure.exitcode}, which stopped the others.") from error
