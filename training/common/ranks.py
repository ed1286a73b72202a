"""This process's place among those that share a run. Every rank makes the same collective calls, busy or not."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import Tensor

from disco_core.errors import DiscoError


class RankLost(DiscoError):
    """The cause lies with another rank."""


class Ranks:
    def __init__(
        self, timeout_minutes: float = 60, trackers: Sequence[str] = (), log_folder: Path | None = None
    ) -> None:
        on_gpu = torch.cuda.is_available()
        timeout = timedelta(minutes=timeout_minutes)
        self.accelerator = Accelerator(
            cpu=not on_gpu,
            kwargs_handlers=[InitProcessGroupKwargs(timeout=timeout)],
            log_with=list(trackers) or None,
            project_dir=log_folder,
        )
        self.index: int = self.accelerator.process_index
        self.count: int = self.accelerator.num_processes
        self.is_main = self.index == 0
        self.device = torch.device("cuda", torch.cuda.current_device()) if on_gpu else torch.device("cpu")
        # Ranks wait for each other in Gloo, whose time-out is an error to save on. NCCL's aborts the process.
        self._waiting: Any = torch.distributed.new_group(timeout=timeout, backend="gloo") if self.count > 1 else None

    def share[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.index :: self.count]

    def gather[Item](self, items: list[Item]) -> list[Item]:
        """All ranks' items, on every rank."""
        shares = [items] * self.count
        if self.count > 1:
            with _in_contact():
                torch.distributed.all_gather_object(shares, items, self._waiting)
        return list(chain(*shares))

    def wait(self) -> None:
        self.gather([])

    def add_up(self, tensor: Tensor) -> None:
        if self.count > 1:
            self.wait()
            with _in_contact():
                torch.distributed.all_reduce(tensor)

    def close(self) -> None:
        """Together, since the main rank writes the result last and a launcher takes an exit for the end."""
        self.wait()
        self.accelerator.state.destroy_process_group()


@contextmanager
def _in_contact() -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise  # this rank's own
    except RuntimeError as error:
        raise RankLost(f"Another rank stopped, or kept this one waiting past --timeout-minutes: {error}") from error
