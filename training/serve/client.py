"""Scorers whose models run in reward servers."""

import itertools
import json
import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from multiprocessing.pool import ThreadPool
from threading import Event
from typing import Any

import numpy as np
import urllib3
from urllib3.util import Url, parse_url

from disco_core.aspects import ASPECTS, Scene
from disco_core.errors import DiscoError
from disco_core.faces import Faces
from disco_core.quality.models import Images, describe
from training.common.custom import LARGEST

from . import wire

logger = logging.getLogger(__name__)

PICTURES_PER_REQUEST = 8
REQUESTS_PER_SERVER = 2  # one is scored while the next travels
CONNECT_SECONDS = 10.0
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 5.0
REST_SECONDS = 30.0


class _Unavailable(Exception):
    """The server is down, stalled or full. Time may cure that."""


class _BadAnswer(Exception):
    """The server answered with an error, or with scores that cannot be right."""


class _Client:
    """Calls block, and may come from any thread.

    A request may take `timeout` seconds. While no server can be reached, it is retried for `patience` seconds, which
    covers a restart. While servers answer wrongly, it is retried `retries` times on each.
    """

    score_shape: tuple[int, ...] = ()  # of one image's

    def __init__(self, urls: Sequence[str], name: str, timeout: float, patience: float, retries: int) -> None:
        if isinstance(urls, str) or not urls:
            raise DiscoError("A remote scorer needs a list of one or more server addresses.")
        if not (0 < timeout < math.inf and 0 <= patience < math.inf and retries >= 0):
            raise DiscoError("The time-out must be above 0, patience and retries at least 0, and all of them finite.")
        self.urls = [_checked_url(url) for url in urls]
        self.name = name
        self.patience, self.retries = patience, retries
        self._pool = urllib3.PoolManager(
            headers={"Authorization": token} if (token := wire.authorization()) else {},
            timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=timeout),
            retries=False,
            maxsize=REQUESTS_PER_SERVER * len(urls),
        )
        self._turns = itertools.count(os.getpid())  # ranks start on different servers
        self._resting_until = dict.fromkeys(self.urls, 0.0)

    def _score_all(self, scenes: Sequence[Scene]) -> np.ndarray:
        wire.check_scenes(scenes)

        def score(part: slice, stop: Event) -> list[Any]:
            body, count = wire.encode(scenes[part]), len(scenes[part])
            return self._persist(self._in_turn(), lambda url: self._scores(url, body, count), stop)

        answers = self._each(score, list(_split(list(map(wire.pixels, scenes)), len(self.urls))))
        return np.array([score for scores in answers for score in scores], np.float64).reshape(-1, *self.score_shape)

    def check(self) -> set[str | None]:
        """Return the ids of the servers' weights. Raise unless each accepts the token and runs this model.

        It waits for servers that are starting.
        """

        def health(url: str, stop: Event) -> dict:
            return self._persist([url], lambda _: self._ask("GET", f"{url}/health"), stop)

        return {reply.get("weights") and str(reply["weights"]) for reply in self._each(health, self.urls)}

    def _each[Result](self, work: Callable[[Any, Event], Result], items: Sequence[Any]) -> list[Result]:
        """Work on a few items at a time. The first failure ends the rest."""
        stop = Event()
        with ThreadPool(REQUESTS_PER_SERVER * len(self.urls)) as pool:  # whose threads cannot hold up the exit
            try:
                done = dict(pool.imap_unordered(lambda at: (at, work(items[at], stop)), range(len(items))))
            finally:
                stop.set()
        return [done[at] for at in range(len(items))]

    def _in_turn(self) -> list[str]:
        """Every server, starting from the next in turn, with those that failed lately at the end."""
        now = time.monotonic()
        ready = [url for url in self.urls if self._resting_until[url] <= now]
        first = next(self._turns) % max(len(ready), 1)
        return ready[first:] + ready[:first] + [url for url in self.urls if url not in ready]

    def _persist[Result](self, urls: list[str], attempt: Callable[[str], Result], stop: Event) -> Result:
        """Try each server, and then pause and go round again, until one succeeds or the bounds are reached."""
        deadline, pause, bad_rounds, told = math.inf, FIRST_PAUSE_SECONDS, 0, 0.0
        while True:
            failures: dict[str, Exception] = {}
            for url in urls:
                started = time.monotonic()
                try:
                    return attempt(url)
                except (_Unavailable, _BadAnswer) as failure:
                    failures[url] = failure
                    self._rest(url, failure, wasted=time.monotonic() - started)
            deadline = min(deadline, time.monotonic() + self.patience)
            bad_rounds += all(isinstance(failure, _BadAnswer) for failure in failures.values())
            if bad_rounds > self.retries or time.monotonic() >= deadline or stop.wait(pause):
                causes = "; ".join(f"{url} {failure}" for url, failure in failures.items())
                raise DiscoError(f"Gave up on the {self.name} reward server: {causes}")
            if not bad_rounds and time.monotonic() > told + REST_SECONDS:
                told = time.monotonic()
                logger.warning("Waiting up to %.0f more seconds for a reward server.", deadline - told)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _rest(self, url: str, failure: Exception, wasted: float) -> None:
        """Prefer the other servers for a while: long enough that a stalled one costs at most a tenth of the time."""
        now = time.monotonic()
        if self._resting_until[url] <= now:
            logger.warning("The reward server %s %s", url, failure)
        self._resting_until[url] = now + max(REST_SECONDS, 10 * wasted)

    def _scores(self, url: str, body: bytes, count: int) -> list[Any]:
        scores = self._ask("POST", f"{url}/score", body).get("scores")
        table, shape = np.array(scores, object), (count, *self.score_shape)
        if not isinstance(scores, list) or table.shape != shape:
            raise _BadAnswer(f"did not return {' × '.join(map(str, shape))} scores, but {str(scores)[:200]}")
        if not all(type(score) in (int, float) and abs(score) <= LARGEST for score in table.flat):
            raise _BadAnswer(f"returned scores that are not finite numbers within ±{LARGEST:.0e}: {str(scores)[:200]}")
        return scores

    def _ask(self, method: str, url: str, body: bytes | None = None) -> dict:
        try:
            response = self._pool.request(method, url, body=body, redirect=False)
        except urllib3.exceptions.ReadTimeoutError as error:
            raise _Unavailable("did not answer in time") from error
        except urllib3.exceptions.HTTPError as error:
            raise _Unavailable(f"cannot be reached ({error})") from error
        reply = _parse_reply(url, response.status, response.data.decode(errors="replace"))
        if reply["model"] != self.name:
            raise DiscoError(f"The reward server at {url} runs {reply['model']}, not {self.name}.")
        return reply


class RemoteScorer(_Client):
    """A QualityScorer."""

    def __init__(
        self, urls: Sequence[str], name: str, timeout: float = 120.0, patience: float = 900.0, retries: int = 3
    ) -> None:
        super().__init__(urls, name, timeout, patience, retries)
        self.reward_scale = describe(name).reward_scale

    def __call__(self, images: Images, prompts: Sequence[str]) -> np.ndarray:
        return self._score_all(wire.scenes_of(list(images), prompts))


class RemoteCustom(_Client):
    """A CustomScorer. A function that fails would fail again, so it is not asked twice."""

    def __init__(self, servers: Sequence[str], name: str, patience: float) -> None:
        super().__init__(servers, name, 600.0, patience, retries=0)

    def __call__(self, images: Images, prompts: Sequence[str], faces: Sequence[Faces]) -> np.ndarray:
        return self._score_all(wire.with_faces(wire.scenes_of(list(images), prompts), faces))


class RemoteCritic(_Client):
    """An AspectScorer, with the id that `check_critic` gives. It waits longer, as a critic writes before it scores."""

    score_shape = (len(ASPECTS),)

    def __init__(
        self, servers: Sequence[str], id: str, timeout: float = 600.0, patience: float = 900.0, retries: int = 3
    ) -> None:
        super().__init__(servers, id, timeout, patience, retries)
        self.id = id

    def __call__(self, scenes: Sequence[Scene], /) -> np.ndarray:
        if not all(len(scene.references) for scene in scenes):
            raise DiscoError("A critic judges identity against reference pictures, and a scene has none.")
        return self._score_all(scenes)


def _parse_reply(url: str, status: int, text: str) -> dict:
    answer = f"answered {status}: {text[:300]}"
    if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE):
        raise _Unavailable(answer)
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise _BadAnswer(answer)
    if status != HTTPStatus.OK:
        raise DiscoError(f"The reward server at {url} {answer}")  # asking again would change nothing
    try:
        reply = json.loads(text)
    except ValueError:
        reply = None
    if not isinstance(reply, dict) or "model" not in reply:
        raise _BadAnswer(f"is not a reward server, or was cut short; it {answer}")
    return reply


def _split(pixels: list[int], servers: int) -> Iterator[slice]:
    """Runs of images that fit a request, and are short enough to give every server one."""
    longest = min(PICTURES_PER_REQUEST, math.ceil(len(pixels) / servers))
    start = 0
    for end in range(1, len(pixels) + 1):
        if end == len(pixels) or end - start == longest or sum(pixels[start : end + 1]) > wire.MAX_PICTURE_PIXELS:
            yield slice(start, end)
            start = end


def _checked_url(address: str) -> str:
    try:
        url = parse_url(address)
    except ValueError:
        url = Url()
    if url.auth:
        raise DiscoError(f"A reward server's address holds no password. Put its token in {wire.TOKEN_VARIABLE}.")
    if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment:
        raise DiscoError(f"{address!r} is not a reward server's address, which looks like http://127.0.0.1:8765.")
    return address.rstrip("/")
