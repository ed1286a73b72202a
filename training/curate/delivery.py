"""A delivery's folder: the kept images, their captions, and the manifest.

Its record says what is about to be placed before anything is, so a run that is killed is finished by the next. The
manifest is written last, and so marks a whole delivery.
"""

import csv
import io
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Sequence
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


class Delivery:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, OutputFolder(path, RECORD.read)
        self.folder.check()
        record = RECORD.read(path) or {"id": secrets.token_hex(4), "kept": {}, "leaving": {}}
        self.id: str = record["id"]
        # By each image's name: its `sha256`, its `prompt`, and the name of its `caption`.
        self.kept: dict[str, dict[str, Any]] = record["kept"]
        self._placed = self.kept | record["leaving"]
        if outside := [
            name for file, each in self._placed.items() for name in (file, each["caption"]) if _leads_out(name)
        ]:
            raise DiscoError(f"{path / RECORD.file} is damaged: {outside[0]} is not within the folder.")

    def check_nothing_is_lost(self, candidates: Sequence[Candidate]) -> None:
        present = {each.row["sha256"] for each in candidates}
        if only_here := [
            file for file, each in self.kept.items() if each["sha256"] not in present and self._at(file).exists()
        ]:
            raise DiscoError(
                f"{self.path} holds {len(only_here):,} pictures that are not in FOLDER, such as {only_here[0]}. "
                "Choose another --output, or delete them there."
            )

    def write(self, candidates: Sequence[Candidate], about: dict[str, Any]) -> None:
        chosen, kept = [each for each in candidates if each.kept], _described(candidates)
        leaving = {file: each for file, each in self._placed.items() if kept.get(file) != each}
        record = RECORD.header | {"id": self.id, **about, "kept": kept}
        remove(self.path / MANIFEST)
        write_json(self.path / RECORD.file, record | {"leaving": leaving})
        for leftover in [*self.path.rglob(f".*{PARTIAL_SUFFIX}")]:
            remove(leftover)
        for file, each in leaving.items():
            remove(self._at(each["caption"]))
            if file not in kept:
                remove(self._at(file))
        for each in chosen:
            self._place(each, kept[each.row["file"]]["caption"])
        write_json(self.path / RECORD.file, record | {"leaving": {}})
        write_text(self.path / MANIFEST, _manifest(candidates))

    def _place(self, candidate: Candidate, caption: str) -> None:
        """A caption that is there stays, since a user may have edited it."""
        row, source = candidate.row, candidate.measurement.entry.path
        assert source
        if not (target := self._at(row["file"])).is_file() or file_sha256(target) != row["sha256"]:
            with atomic(target) as partial:
                shutil.copyfile(source, partial)
                if file_sha256(partial) != row["sha256"]:
                    raise DiscoError(f"{source} changed after it was measured. Run the same command again.")
        if row["prompt"] and not self._at(caption).exists():
            write_text(self._at(caption), row["prompt"] + "\n")

    def _at(self, name: str) -> Path:
        return self.path / original(name)


def _leads_out(name: str) -> bool:
    return bool(Path(name).anchor) or ".." in Path(name).parts or not Path(name).name


def _described(candidates: Sequence[Candidate]) -> dict[str, dict[str, Any]]:
    """Where a.png and a.jpg are both in the folder, their captions keep the images' suffixes."""
    stems = Counter(_stem(each.row["file"]).casefold() for each in candidates)
    return {
        file: {
            "sha256": each.row["sha256"],
            "prompt": each.row["prompt"],
            "caption": (file if stems[_stem(file).casefold()] > 1 else _stem(file)) + ".txt",
        }
        for each in candidates
        if each.kept and (file := each.row["file"])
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
