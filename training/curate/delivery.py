"""A delivery's folder: the kept images, their captions, and the manifest.

Its record says what is about to be placed before anything is, so a run that is killed is finished by the next. The
manifest is written last, and so marks a whole delivery.
"""

import csv
import hashlib
import io
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from disco_core.errors import DiscoError
from disco_core.files import PARTIAL_SUFFIX, atomic, file_sha256, remove, write_json, write_text
from training.common.folders import OutputFolder, Record
from training.common.paths import original
from training.evaluate.compare.tables import spreadsheet_text

from .selection import Candidate

RECORD = Record(".delivery.json", "disco-delivery", 1)
MANIFEST = "manifest.csv"
COLUMNS = ("file", "kept", "reason", "matched", "similarity", "faces", "people", "prompt", "sha256")

Hashes = dict[str, str]  # the SHA-256 of each file, by its name


class Delivery:
    """It removes or replaces only what it wrote itself, and only while that is unchanged."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, OutputFolder(path, RECORD.read)
        self.folder.check()
        record = RECORD.read(path) or {"id": secrets.token_hex(4), "pictures": {}, "captions": {}, "leaving": {}}
        self.id: str = record["id"]
        self.pictures: Hashes = record["pictures"]
        self._placed: Hashes = self.pictures | record["captions"] | record["leaving"]
        if outside := next(filter(_leads_out, self._placed), None):
            raise DiscoError(f"{path / RECORD.file} is damaged: {outside} is not within the folder.")

    def check_nothing_is_lost(self, present: Collection[str]) -> None:
        """`present` has the hashes of FOLDER's images."""
        if only_here := [
            file for file, hash in self.pictures.items() if hash not in present and self._at(file).exists()
        ]:
            raise DiscoError(
                f"{self.path} holds {len(only_here):,} pictures that are not in FOLDER, such as {only_here[0]}. "
                "Choose another --output, or delete them there."
            )

    def place(self, candidates: Sequence[Candidate], about: dict[str, Any]) -> None:
        kept, texts = {each.row["file"]: each for each in candidates if each.kept}, _captions(candidates)
        pictures = {file: each.row["sha256"] for file, each in kept.items()}
        captions = {file: hashlib.sha256(text.encode()).hexdigest() for file, text in texts.items()}
        record = RECORD.header | {"id": self.id, **about, "pictures": pictures, "captions": captions}
        leaving = self._leaving(pictures | captions)
        remove(self.path / MANIFEST)
        write_json(self.path / RECORD.file, record | {"leaving": leaving})
        for path in [*self.path.rglob(f".*{PARTIAL_SUFFIX}"), *map(self._at, leaving)]:
            remove(path)
        for file in (file for file in kept if not self._at(file).exists()):
            with atomic(self._at(file)) as partial:
                shutil.copyfile(str(kept[file].measurement.entry.path), partial)
                if file_sha256(partial) != pictures[file]:
                    raise DiscoError(f"{file} changed after it was measured. Run the same command again.")
        for file in (file for file in texts if not self._at(file).exists()):
            write_text(self._at(file), texts[file])
        write_json(self.path / RECORD.file, record | {"leaving": {}})

    def finish(self, candidates: Sequence[Candidate]) -> None:
        write_text(self.path / MANIFEST, _manifest(candidates))

    def _leaving(self, planned: Hashes) -> Hashes:
        going = (file for file, hash in self._placed.items() if planned.get(file) != hash and self._at(file).exists())
        found = {file: file_sha256(self._at(file)) for file in going}
        if edited := [file for file, hash in found.items() if hash not in (self._placed[file], planned.get(file))]:
            raise DiscoError(
                f"This run would remove or replace {len(edited):,} files that were edited in {self.path}, such as "
                f"{edited[0]}. Check the options, or move those files out."
            )
        return {file: hash for file, hash in found.items() if hash != planned.get(file)}

    def _at(self, name: str) -> Path:
        return self.path / original(name)


def _leads_out(name: str) -> bool:
    return bool(Path(name).anchor) or ".." in Path(name).parts or not Path(name).name


def _captions(candidates: Sequence[Candidate]) -> dict[str, str]:
    """Where a.png and a.jpg are both kept, their captions' names keep the images' suffixes."""
    prompts = {each.row["file"]: each.row["prompt"] for each in candidates if each.kept}
    stems = Counter(_stem(file).casefold() for file in prompts)
    return {
        f"{file if stems[_stem(file).casefold()] > 1 else _stem(file)}.txt": f"{prompt}\n"
        for file, prompt in prompts.items()
        if prompt
    }


def _stem(file: str) -> str:
    return file.rpartition(".")[0]


def _manifest(candidates: Sequence[Candidate]) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(COLUMNS)
    for each in candidates:
        row, closest = each.row, max((match.similarity for match in each.matches), default=None)
        names = _path_text(row["file"]), _path_text(each.matched)
        reason, prompt = (text and spreadsheet_text(text) for text in (each.reason, row["prompt"]))
        figures = closest and f"{closest:.3f}", row["faces"], row["people"]
        table.writerow([names[0], str(each.kept).lower(), reason, names[1], *figures, prompt, row["sha256"]])
    return text.getvalue()


def _path_text(file: str) -> str:
    """Keep a name from being run as a formula, in a way that leaves it a path to the same file."""
    return f"./{file}" if re.match(r"[-=+@\s]", file) else file
