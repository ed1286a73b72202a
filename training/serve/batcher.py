"""Scoring the requests of many clients together, on one model."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_core.aspects import Scene
from disco_core.errors import DiscoError

logger = logging.getLogger(__name__)

FULL_BATCH = 32  # images; the first request of a batch waits for the last, so more would only add delay

Model = Callable[[Sequence[Scene]], np.ndarray]
Scores = list[Any]  # for each scene a number, or one for each aspect


@dataclass(frozen=True)
class _Job:
    scenes: list[Scene]
    scores: asyncio.Future[Scores]


class Batcher:
    """Whatever arrives while the model is busy makes up the next batch, so an idle server never waits for company."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._queue: asyncio.Queue[_Job] = asyncio.Queue()

    async def score(self, scenes: list[Scene]) -> Scores:
        job = _Job(scenes, asyncio.get_running_loop().create_future())
        self._queue.put_nowait(job)
        try:
            return await job.scores
        finally:  # a client that hangs up must not leave its images in the queue
            job.scenes.clear()

    async def run(self) -> None:
        while True:
            jobs = [await self._queue.get()]
            while not self._queue.empty() and sum(len(job.scenes) for job in jobs) < FULL_BATCH:
                jobs.append(self._queue.get_nowait())
            await self._answer(jobs)

    async def _answer(self, jobs: list[_Job]) -> None:
        jobs = [job for job in jobs if not job.scores.done()]
        if not jobs:
            return
        scenes = [scene for job in jobs for scene in job.scenes]
        counts = [len(job.scenes) for job in jobs]  # now, since a client that hangs up empties its job
        outcome = await asyncio.to_thread(self._try, scenes)
        if isinstance(outcome, list):
            for job, count in zip(jobs, counts, strict=True):
                own, outcome = outcome[:count], outcome[count:]
                if not job.scores.done():
                    job.scores.set_result(own)
        elif len(jobs) > 1:
            for job in jobs:  # alone, each fails only for its own reasons
                await self._answer([job])
        elif not jobs[0].scores.done():
            jobs[0].scores.set_exception(outcome)

    def _try(self, scenes: list[Scene]) -> Scores | DiscoError:
        """A failure comes back as a new error, since the original's traceback would keep its GPU memory in use."""
        try:
            return self._model(scenes).tolist()
        except Exception as error:
            logger.exception("Scoring %d pictures failed", len(scenes))
            return DiscoError(f"{type(error).__name__}: {error}")
