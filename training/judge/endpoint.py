"""A judge behind an OpenAI-compatible endpoint. Its key goes there and nowhere else."""

import os
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import urllib3
from PIL.Image import Image

from disco_core.errors import DiscoError
from training.common import SHOWN_SIDE
from training.common.pages import data_uri
from training.config.schema import JudgeConfig

from . import MOST_AT_ONCE

KEY_VARIABLE = "DISCO_JUDGE_KEY"
BACKOFF_SECONDS = 1.0
_TIMEOUT = urllib3.Timeout(connect=10, read=300)
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_ANSWERS_TO_NOTHING = (200, 400, 422, 429, 500)  # from working servers, to a request with no message
_THIS_MACHINE = ("localhost", "127.0.0.1", "[::1]")


class EndpointJudge:
    def __init__(self, config: JudgeConfig) -> None:
        self.id, self.url = str(config.model), str(config.url).rstrip("/")
        self.runtime = {"url": self.url}
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        _check(self.url, self._key)
        retries = urllib3.Retry(
            config.retries,
            allowed_methods=["POST"],
            status_forcelist=_PASSING_FAULTS,
            backoff_factor=BACKOFF_SECONDS,
            retry_after_max=600,
            raise_on_status=False,
        )
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._pool = urllib3.PoolManager(headers=headers, retries=retries, timeout=_TIMEOUT, maxsize=MOST_AT_ONCE)

    def __call__(self, pictures: Sequence[Image], question: str) -> str | None:
        shown = [{"type": "image_url", "image_url": {"url": data_uri(each, SHOWN_SIDE, "jpeg")}} for each in pictures]
        turn = {"role": "user", "content": [*shown, {"type": "text", "text": question}]}
        match self._post({"model": self.id, "temperature": 0, "messages": [turn]}, [HTTPStatus.OK]):
            case {"choices": [{"finish_reason": "length" | "content_filter"}]}:
                return None
            case {"choices": [{"message": {"content": str(reply)}}]}:
                return self._without_key(reply)
        return None

    def check(self) -> None:
        """Raise unless the endpoint is there and takes the key. It is asked nothing, so nothing is paid for."""
        self._post({"model": self.id, "messages": []}, _ANSWERS_TO_NOTHING)

    def _post(self, request: dict[str, Any], expected: Sequence[int]) -> Any:
        try:
            # A redirect would take the images to an address that the user did not name.
            response = self._pool.request("POST", f"{self.url}/chat/completions", json=request, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = self._without_key(str(getattr(error, "reason", error)))
            raise DiscoError(f"Cannot reach the judge at {self.url}: {cause}") from None
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):  # whose texts quote parts of the key
            raise DiscoError(f"The judge at {self.url} denied access ({response.status}). Check {KEY_VARIABLE}.")
        if response.status not in expected:
            reason = self._without_key(response.data.decode(errors="replace"))
            raise DiscoError(f"The judge at {self.url} answered with status {response.status}: {reason!r:.300}")
        try:
            return response.json()
        except (ValueError, RecursionError):
            return None

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _check(url: str, key: str) -> None:
    """No message quotes either, since a faulty URL may hold a key too."""
    address = re.fullmatch(r"(https?)://(\[[\da-f:]+\]|[\w.-]+)(:\d+)?(/[^?#@\s]*)?", url)
    if not address:
        raise DiscoError(
            "--judge.url must look like https://host/v1, with no password or query. "
            f"A key belongs in the environment variable {KEY_VARIABLE}."
        )
    if not re.fullmatch("[!-~]*", key):
        raise DiscoError(f"{KEY_VARIABLE} holds a space or another character that no key has.")
    if key and address[1] == "http" and address[2] not in _THIS_MACHINE:
        raise DiscoError(f"{KEY_VARIABLE} would cross the network unencrypted. Use https or a tunnel, or unset it.")
