"""Models that a user names either by their place on the Hugging Face hub or by a folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import DownloadFailed


def model_folder(source: str, files: Sequence[str]) -> Path:
    """The folder itself, or else the hub's copy of the files that match these patterns."""
    from huggingface_hub import snapshot_download

    if Path(source).is_dir():
        return Path(source)
    with _asking_the_hub(source):
        return Path(snapshot_download(source, allow_patterns=list(files)))


def file_sizes(source: str) -> dict[str, int]:
    """Of every file that the hub has for this model, without fetching any."""
    from huggingface_hub import model_info

    with _asking_the_hub(source):
        return {file.rfilename: file.size or 0 for file in model_info(source, files_metadata=True).siblings or []}


def weight_bytes(source: str) -> int:
    here = sum(path.stat().st_size for path in model_folder(source, ["config.json"]).glob("*.safetensors"))
    if here or Path(source).is_dir():
        return here
    return sum(size for name, size in file_sizes(source).items() if name.endswith(".safetensors") and "/" not in name)


@contextmanager
def _asking_the_hub(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each major version of the hub's client lets another HTTP library's errors through
        raise DownloadFailed(
            f"{source} is not a folder, and downloading it from the hub failed. A gated model needs its licence "
            f"accepted and `hf auth login`; a machine with no network needs it downloaded first, as the "
            f"trainer's --download-only does.\n{error}"
        ) from error
