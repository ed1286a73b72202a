"""Finding a face pack, a folder with a detector and an embedder, and fetching one that is missing."""

import logging
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ..download import Progress, mirrored
from ..download import download as download_file
from ..errors import DiscoError, DownloadFailed
from ..files import atomic, is_shut
from .onnx.graph import read_signature

CROP_SIZE = 112
DEFAULT_PACK = "buffalo_l"


@dataclass(frozen=True)
class KnownPack:
    source: str  # a zip, or a folder that holds `files`
    files: tuple[str, str]  # the detector and the embedder
    licence: str
    sha256: tuple[str, ...] = ()  # of the zip, or of each file

    def by_hand(self, folder: Path) -> str:
        """Say what to get, from where, and where it goes."""
        if self.source.endswith(".zip"):
            return f"Download {self.source}, and put its {' and '.join(self.files)} into {folder}."
        return f"Download {' and '.join(mirrored(f'{self.source}/{file}') for file in self.files)} into {folder}."


_RELEASE = "https://github.com/deepinsight/insightface/releases/download/model-zoo"
_RESEARCH_ONLY = "non-commercial research only"

KNOWN_PACKS = {
    "buffalo_l": KnownPack(
        f"{_RELEASE}/buffalo_l.zip",
        ("det_10g.onnx", "w600k_r50.onnx"),
        _RESEARCH_ONLY,
        ("80ffe37d8a5940d59a7384c201a2a38d4741f2f3c51eef46ebb28218a7b0ca2f",),
    ),
    "antelopev2": KnownPack(
        f"{_RELEASE}/antelopev2.zip",
        ("scrfd_10g_bnkps.onnx", "glintr100.onnx"),
        _RESEARCH_ONLY,
        ("8e182f14fc6e80b3bfa375b33eb6cff7ee05d8ef7633e738d1c89021dcf0c5c5",),
    ),
    "buffalo_sc": KnownPack(
        f"{_RELEASE}/buffalo_sc.zip",
        ("det_500m.onnx", "w600k_mbf.onnx"),
        _RESEARCH_ONLY,
        ("57d31b56b6ffa911c8a73cfc1707c73cab76efe7f13b675a05223bf42de47c72",),
    ),
    "auraface": KnownPack(
        "https://huggingface.co/fal/AuraFace-v1/resolve/main",
        ("scrfd_10g_bnkps.onnx", "glintr100.onnx"),
        f"the embedder is Apache-2.0; the detector is InsightFace's, {_RESEARCH_ONLY}",
    ),
    "opencv": KnownPack(
        "https://github.com/opencv/opencv_zoo/raw/main/models",
        (
            "face_detection_yunet/face_detection_yunet_2023mar_int8bq.onnx",
            "face_recognition_sface/face_recognition_sface_2021dec_int8bq.onnx",
        ),
        "the detector is MIT, and the embedder is Apache-2.0",
        (
            "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
            "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
        ),
    ),
}


@dataclass(frozen=True)
class Pack:
    name: str
    detector: Path
    embedder: Path


def find_pack(
    name_or_dir: str, roots: Sequence[Path] = (), download: bool = True, progress: Progress | None = None
) -> Pack:
    """The pack of that name in `roots` or ~/.insightface/models, or in that folder. Downloads go to the first root."""
    given = Path(name_or_dir).expanduser()
    by_name = [root / name_or_dir for root in _with_home(roots)] if given.name == name_or_dir else []
    places, faults = [*by_name, given], []
    for place in places:
        try:
            return _open(place)
        except DiscoError as fault:
            faults.append(f"\n  {fault}")
    known = KNOWN_PACKS.get(name_or_dir)
    if known and download:
        return _install(known, places[0], progress)
    wanted = (
        known.by_hand(places[0])
        if known
        else f"Give a folder with an SCRFD or YuNet detector and an embedder, or one of {', '.join(KNOWN_PACKS)}."
    )
    raise DiscoError(f"The face pack '{name_or_dir}' was not found. {wanted}\nSearched:{''.join(faults)}")


def installed_packs(roots: Sequence[Path] = ()) -> list[str]:
    """The names that `find_pack` finds without a download."""
    names = set()
    for folder in (folder for root in _with_home(roots) if not is_shut(root) for folder in root.glob("[!.]*")):
        with suppress(DiscoError):
            names.add(_open(folder).name)
    return sorted(names)


def _with_home(roots: Sequence[Path]) -> list[Path]:
    try:
        return [*map(Path, roots), Path.home() / ".insightface" / "models"]
    except RuntimeError:  # a container's user may have no home
        return list(map(Path, roots))


def _open(folder: Path) -> Pack:
    """Tells the networks by their shapes, because packs hold others too and name them as they like."""
    if is_shut(folder):
        raise DiscoError(f"{folder}: this user cannot read it")
    if not folder.is_dir():
        raise DiscoError(f"{folder}: no such folder")
    found: dict[str, Path] = {}
    unreadable = []
    for file in _model_files(folder):
        try:
            found.setdefault(_role(file), file)
        except DiscoError as fault:
            unreadable.append(f". {fault}")
    if missing := [role for role in ("detector", "embedder") if role not in found]:
        raise DiscoError(f"{folder}: no {' and no '.join(missing)}{''.join(unreadable)}")
    return Pack(folder.absolute().name, found["detector"], found["embedder"])


def _model_files(folder: Path) -> Iterator[Path]:
    for place in (folder, folder / folder.name):  # antelopev2.zip unpacks one folder too deep
        if not is_shut(place):
            yield from sorted(file for file in place.glob("[!.]*") if file.suffix.lower() == ".onnx")


def _role(file: Path) -> str:
    inputs, outputs = read_signature(file)
    if len(outputs) in (9, 12):  # SCRFD and YuNet
        return "detector"
    takes_crops = [shape[1:] for shape in inputs.values()] == [(3, CROP_SIZE, CROP_SIZE)]
    return "embedder" if takes_crops and [len(shape) for shape in outputs.values()] == [2] else "other"


def _install(known: KnownPack, folder: Path, progress: Progress | None) -> Pack:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            with suppress(DiscoError):
                return _open(folder)  # another process fetched it while this one waited
            logging.getLogger(__name__).warning("Fetching the face pack %s. Licence: %s.", folder.name, known.licence)
            with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
                _publish(_fetch(known, Path(scratch), progress), folder)
    except (OSError, zipfile.BadZipFile, DiscoError) as error:
        raise DownloadFailed(
            f"The face pack '{folder.name}' is missing or damaged, and could not be fetched. {known.by_hand(folder)}\n"
            f"Cause: {error}"
        ) from error
    return _open(folder)


def _fetch(known: KnownPack, scratch: Path, progress: Progress | None) -> list[Path]:
    """A zip is unpacked whole, because other tools that share the folder expect its other networks."""
    hashes = iter(known.sha256)
    if known.source.endswith(".zip"):
        archive = scratch / known.source.rpartition("/")[2]
        download_file(known.source, archive, next(hashes, None), progress)
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(scratch)
    else:
        for name in known.files:
            download_file(f"{known.source}/{name}", scratch / name, next(hashes, None), progress)
    return sorted(scratch.rglob("[!.]*.onnx"))


def _publish(files: list[Path], folder: Path) -> None:
    if folder.exists():  # an incomplete pack is mended, and whatever else the user keeps there stays
        for file in files:
            file.replace(folder / file.name)
        return
    with atomic(folder) as partial:
        partial.mkdir()
        _publish(files, partial)
