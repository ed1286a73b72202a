"""Ending early. Every rank holds the whole state, so whichever stops first can save it with no collective call."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from disco_core.errors import DiscoError
from training.common.ranks import RankLost


def ignore_sigterm() -> None:
    """Schedulers and launchers each send one, and a later one must not cut the save short. A second Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Turn SIGTERM and Ctrl-C into SystemExit, with the shell's usual status, so that the stack unwinds."""

    def stop(number: int, frame: FrameType | None) -> None:
        ignore_sigterm()
        raise SystemExit(128 + number)

    before = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def record_first_failure(note: Path, rank: int) -> Iterator[None]:
    """The first rank to fail leaves its error in a file, for the others to report in place of a broken socket."""
    try:
        yield
    except RankLost as lost:
        if note.exists():
            raise RankLost(note.read_text(encoding="utf-8")) from lost
        raise
    except Exception as error:
        with suppress(OSError), note.open("x", encoding="utf-8") as file:
            cause = str(error) if isinstance(error, DiscoError) else traceback.format_exception_only(error)[0].strip()
            file.write(f"Rank {rank} failed: {cause}")
        raise
