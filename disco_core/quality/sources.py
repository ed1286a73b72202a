"""Getting a quality model's files into one flat folder, which then works offline and can be copied anywhere."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import DiscoError
from ..fingerprints import sampled_id
from .models import QualityModel, describe
from .rubric import RUBRIC_FILE, download_rubric, fetch_rubric

logger = logging.getLogger(__name__)


def fetch_quality(name: str, folder: Path | None = None) -> Path:
    """Download whatever the folder lacks, and return it. A complete folder is only read, and needs no network."""
    from filelock import FileLock
    from huggingface_hub import hf_hub_download

    model, folder = describe(name), folder or _default_folder(name)
    if not _missing(model, folder):
        return folder
    with _explaining(name, folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".download.lock"):  # every rank of a run arrives here at once
            for file in _missing(model, folder):
                logger.info("Downloading %s to %s", file, folder)
                if file == RUBRIC_FILE:
                    fetch_rubric(folder)
                else:
                    hf_hub_download(_repository(model, file), file, local_dir=folder)
    return folder


def check_quality(name: str, folder: Path | None = None) -> None:
    """Raise unless every file is in the folder or can be downloaded. Downloads no weights, and keeps nothing."""
    from huggingface_hub import get_hf_file_metadata

    model, folder = describe(name), folder or _default_folder(name)
    for file in _missing(model, folder):
        with _explaining(name, folder):
            if file == RUBRIC_FILE:
                download_rubric()
            else:
                get_hf_file_metadata(_address(model, file))


def _default_folder(name: str) -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "comfyui-disco", name)


def _repository(model: QualityModel, file: str) -> str:
    return model.repository if file == model.weights else model.base_repository


def _missing(model: QualityModel, folder: Path) -> list[str]:
    """The weights come last, so that any other failure shows before gigabytes have moved."""
    _refuse_other_model(model, folder / "config.json")
    files = [*model.base_files, *[RUBRIC_FILE] * model.has_rubric, model.weights]
    return [file for file in files if not (folder / file).is_file()]


def _refuse_other_model(model: QualityModel, config: Path) -> None:
    if not config.is_file():
        return
    try:
        found = json.loads(config.read_bytes())["model_type"]
    except (ValueError, KeyError, TypeError) as error:
        raise DiscoError(f"{config} is damaged ({error!r}). Delete it to download it again.") from error
    if found != model.base_type:
        raise DiscoError(f"{config} describes a {found} model, not {model.base_type}. Give each model its own folder.")


@contextmanager
def _explaining(name: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each major version of the hub's client lets another HTTP library's errors through
        model = describe(name)
        files = "".join(f"\n  {_address(model, file)}" for file in reversed(_missing(model, folder)))
        raise DiscoError(
            f"{name} could not be downloaded. Put these files into {folder}:{files}\nCause: {error}"
        ) from error


def _address(model: QualityModel, file: str) -> str:
    from huggingface_hub import hf_hub_url

    if file == RUBRIC_FILE:
        return f"{file}, from this folder on a machine that has a network"
    return hf_hub_url(_repository(model, file), file)


def weights_id(name: str, folder: Path | None, quantised: bool) -> str:
    return sampled_id(fetch_quality(name, folder) / describe(name).weights) + ", quantised" * quantised
