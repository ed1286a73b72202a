"""Fetching a file so that it appears whole and checked, or not at all."""

import hashlib
import os
import ssl
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from tqdm import tqdm

from .errors import DiscoError
from .files import atomic

Progress = Callable[[int, int], None]  # bytes so far, and bytes in all (0 when the server does not say)

TIMEOUT_SECONDS = 30  # of silence, not for the whole file

_CHUNK = 1 << 20
_HUB = "https://huggingface.co/"


def download(url: str, target: Path, sha256: str | None = None, progress: Progress | None = None) -> None:
    """Fetch `url` to `target`. Without `progress`, a bar is drawn on the terminal."""
    url = mirrored(url)
    try:
        with atomic(target) as partial:
            digest = _stream(url, partial, target.name, progress)
            if sha256 and digest != sha256.lower():
                raise DiscoError(f"The download from {url} was discarded: its SHA-256 is {digest}, not {sha256}.")
    except (OSError, HTTPException, ValueError) as error:  # the last is for an address with no scheme
        raise DiscoError(f"Cannot download {url}: {error}") from error


def mirrored(url: str) -> str:
    """Return the address at the mirror of the Hugging Face hub that HF_ENDPOINT names, if it is one of the hub's."""
    mirror = os.environ.get("HF_ENDPOINT")
    return f"{mirror.rstrip('/')}/{url.removeprefix(_HUB)}" if mirror and url.startswith(_HUB) else url


def _certificates() -> ssl.SSLContext:
    """Trust the system's authorities, which a company's proxy needs, and certifi's, since some Pythons find none."""
    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _stream(url: str, file: Path, title: str, progress: Progress | None) -> str:
    digest, done = hashlib.sha256(), 0
    request = Request(url, headers={"User-Agent": "comfyui-disco"})
    with urlopen(request, timeout=TIMEOUT_SECONDS, context=_certificates()) as response:
        total = int(response.headers.get("Content-Length", 0))
        bar = tqdm(desc=title, total=total or None, unit="B", unit_scale=True, disable=progress is not None)
        with bar, file.open("wb") as handle:
            while chunk := response.read(_CHUNK):
                done += handle.write(chunk)
                digest.update(chunk)
                bar.update(len(chunk))
                if progress:
                    progress(done, total)
    if done < total:
        raise ConnectionError(f"the connection closed after {done:,} of {total:,} bytes")
    return digest.hexdigest()
