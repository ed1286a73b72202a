"""Spreading images over the CPU's cores, one to each.

torch's own threads would split every small operation, and then spin as they wait for each other. That is slower on an
idle machine, and many times slower beside a busy program.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_WORKERS = 8  # beyond that, they would only queue for Python's lock


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    threads = torch.get_num_threads()
    return list(map(work, items) if threads == 1 else _pool(threads).map(work, items))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    workers = min(threads, MOST_WORKERS)
    pool, all_started = ThreadPoolExecutor(workers, "disco"), Barrier(workers)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would undo the next one
        torch.set_num_threads(1)
        all_started.wait()

    list(pool.map(start, range(workers)))
    torch.set_num_threads(threads)  # each call above also set the number with which new threads begin
    return pool
