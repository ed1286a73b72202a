"""Short names for weights, by which a run, a cache or a bank knows that they have not changed.

Stored files hold these values, so each function must go on giving the same ones.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from .errors import DiscoError
from .files import file_sha256, write_text

if TYPE_CHECKING:
    from torch import Tensor

_LARGE_FILE = 64 << 20


def sampled_id(file: Path) -> str:
    return f"{file.stem}-{sampled_digest(file)}"


def sampled_digest(file: Path) -> str:
    """Know a file of weights by 16 samples of its content, which takes no time however large it is."""
    digest, size = hashlib.sha256(), file.stat().st_size
    with file.open("rb") as handle:
        for sample in range(16):
            handle.seek(size * sample // 16)
            digest.update(handle.read(1 << 16))
    return digest.hexdigest()[:8]


def model_id(source: str, folder: Path) -> str:
    """Name a model by all of its weights, without giving away its path."""
    weights = sorted(folder.glob("*.safetensors"))
    if not weights:
        raise DiscoError(f"{source} holds no .safetensors weights.")
    digest = hashlib.sha256(bytes.fromhex("".join(map(_remembered_sha256, weights))))
    return f"{Path(source).absolute().name}@{digest.hexdigest()[:8]}"


def tensors_digest(tensors: "Iterable[Tensor]") -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()


def _remembered_sha256(file: Path) -> str:
    """Hash a large file once, and keep the result in the hub's cache for other ranks and later starts."""
    from huggingface_hub import cached_assets_path

    if (status := file.stat()).st_size >= _LARGE_FILE:
        state = repr((file.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        with suppress(OSError):  # a cache that cannot be written only costs time
            note = cached_assets_path("comfyui-disco", "sha256") / hashlib.sha256(state.encode()).hexdigest()
            with FileLock(note.with_suffix(".lock")):
                if not note.exists():
                    write_text(note, file_sha256(file))
                return note.read_text(encoding="ascii")
    return file_sha256(file)
