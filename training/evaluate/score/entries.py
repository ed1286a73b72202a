"""What was asked of each image: by the options, by `generate`, or by the image's own metadata."""

import os
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from disco_core.errors import DiscoError
from disco_core.headcount import HeadCount, read_head_count
from training.common.paths import original, printable
from training.prompts import Prompt, read_prompts

from ..geneval2 import IMAGE_PATHS
from ..options import ScoreOptions
from ..records import PROMPTS
from ..testbench import read_testbench
from .captions import METADATA_FILES, Caption, own_prompt, read_metadata

_ADD_FILES = 'Give each prompt a "file", or name the pictures 0.png, 1.png and so on, in one folder.'


@dataclass(frozen=True, slots=True)
class Entry:
    """An image that is, or should be, in the folder."""

    file: str  # relative to the folder, with forward slashes
    path: Path | None  # None when the image is missing
    people: int | None = None
    prompt: str | None = None
    tag: str | None = None
    doubt: str | None = None  # why the prompt or the head count could not be read from the image
    references: tuple[str, ...] = ()  # images of the people who were asked for
    questions: tuple[str, ...] = ()  # for the judge
    people_from: str = "the prompts"
    needs_count: bool = False  # the image holds a prompt, but no head count could be read

    @property
    def asked(self) -> HeadCount | None:
        return HeadCount(self.people, self.people_from) if self.people else None

    def without_path(self, error: Exception) -> str:
        """Return an error's text with the image's name in place of its path, since reports get shared."""
        assert self.path
        text = str(error).replace(repr(str(self.path)), self.file).replace(str(self.path), self.file)
        return printable(
            text.replace(str(self.path.with_suffix("")), str(Path(self.file).with_suffix("")))
        )  # a caption


def list_entries(options: ScoreOptions, pictures: dict[str, Path], generation: dict[str, Any] | None) -> list[Entry]:
    if generation and generation["benchmark"] == "geneval2":
        raise DiscoError(f"GenEval2 has its own scorer. Give it {options.folder / IMAGE_PATHS}.")
    if options.testbench:
        if generation and generation["benchmark"] != "testbench":
            raise DiscoError(f"{options.folder} was not drawn with --testbench, so it shows other prompts.")
        cases = read_testbench(options.testbench)
        entries = match_prompts(options.folder, pictures, [case.prompt for case in cases])
        return [replace(entry, questions=case.questions) for entry, case in zip(entries, cases, strict=True)]
    if options.prompts or generation:
        entries = match_prompts(options.folder, pictures, read_prompts(options.prompts or options.folder / PROMPTS))
    else:
        listed, counts = _listed_captions(options.folder, pictures), not options.people
        entries = [_captioned(Entry(file, path), path, listed.get(file), counts) for file, path in pictures.items()]
    if not options.people:
        return entries
    people = None if options.people == "any" else options.people
    return [replace(entry, people=people, people_from="--people") for entry in entries]


def _listed_captions(folder: Path, pictures: dict[str, Path]) -> dict[str, Caption | DiscoError]:
    """Read the metadata files of the images' folders, and of those above them. The nearest one counts.

    A file that cannot be read leaves the images below it in doubt.
    """
    listed: dict[str, Caption | DiscoError] = {}
    spellings = {_folded(file): file for file in pictures}
    for inner in sorted({parent for file in pictures for parent in Path(file).parents}):
        for name in (name for name in METADATA_FILES if (folder / original(str(inner)) / name).is_file()):
            try:
                captions = read_metadata(path := folder / original(str(inner)) / name)
            except DiscoError as error:
                doubt = DiscoError(str(error).splitlines()[0].replace(str(path), (inner / name).as_posix()))
                listed |= {file: doubt for file in pictures if Path(file).is_relative_to(inner)}
                continue
            for caption in reversed(captions):  # of several for one image, the first counts
                file = posixpath.normpath(posixpath.join(inner.as_posix(), caption.file))
                listed[file if file in pictures else spellings.get(_folded(file), file)] = caption
    return listed


def _captioned(entry: Entry, path: Path, listed: Caption | DiscoError | None, counts: bool) -> Entry:
    if isinstance(listed, DiscoError):
        return replace(entry, doubt=printable(listed), needs_count=counts)
    try:
        if listed and listed.people:
            return replace(entry, prompt=listed.prompt, people=listed.people, people_from="the metadata")
        entry = replace(entry, prompt=(listed and listed.prompt) or own_prompt(path))
        if not (entry.prompt and counts):
            return entry
        people, source = read_head_count(entry.prompt, "Give --people a number, or `any` to check no count.")
        return replace(entry, people=people, people_from=source)
    except DiscoError as doubt:
        return replace(entry, doubt=entry.without_path(doubt), needs_count=counts)


def match_prompts(folder: Path, pictures: dict[str, Path], prompts: Sequence[Prompt]) -> list[Entry]:
    """An entry for each prompt, or for each image when there is a single prompt that names none."""
    named = [prompt.file for prompt in prompts if prompt.file]
    if len(named) == len(prompts):
        files = _match_names(folder, list(pictures), named)
    elif named:
        nameless = next(prompt for prompt in prompts if not prompt.file)
        raise DiscoError(f'Some prompts have a "file", but "{nameless.prompt:.60}" has none. Give all or none.')
    elif len(prompts) == 1:
        files, prompts = list(pictures), [prompts[0]] * len(pictures)
    else:
        files = _match_numbers(list(pictures), len(prompts))
    return [
        Entry(file, pictures.get(file), prompt.people, prompt.prompt, prompt.tag, references=prompt.references)
        for file, prompt in zip(files, prompts, strict=True)
    ]


def _match_names(folder: Path, present: list[str], named: list[str]) -> list[str]:
    """The image that each name means, as Windows and macOS would take it. One that means none stays as it is."""
    spellings = defaultdict(list)
    for file in present:
        spellings[_folded(file)].append(file)
    inside = _folded(os.path.abspath(folder)) + "/"  # noqa: PTH100 - links must stay as the user wrote them
    files = []
    for name in named:
        found = spellings.get(_folded(name).removeprefix(inside), [])
        if len(found) > 1 and name not in found:
            raise DiscoError(f'"{name}" in the prompts could be {" or ".join(found)}.')
        files.append(found[0] if len(found) == 1 else name)
    if set(present).isdisjoint(files):
        raise DiscoError(f'No "file" of the prompts is in {folder}: they name {named[0]}, and it holds {present[0]}.')
    if twice := [file for file, times in Counter(files).items() if times > 1]:
        raise DiscoError(f"More than one prompt names {twice[0]}.")
    return files


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(name.replace("\\", "/"))).casefold()


def _match_numbers(present: list[str], prompts: int) -> list[str]:
    """The image numbered as each prompt, counting from 0 or from 1, whichever alone fits."""
    numbered: dict[int, str] = {}
    for file in present:
        path = Path(file)
        if not path.stem.isdecimal() or path.parent != Path(present[0]).parent:
            raise DiscoError(f"Cannot tell which prompt {file} was made from. {_ADD_FILES}")
        if (earlier := numbered.setdefault(int(path.stem), file)) != file:
            raise DiscoError(f"{earlier} and {file} have the same number. {_ADD_FILES}")
    least, most = min(numbered), max(numbered)
    firsts = [first for first in (0, 1) if first <= least and most < first + prompts]
    if len(firsts) != 1:
        doubt = "could count from 0 or from 1" if firsts else f"do not fit {prompts:,} prompts"
        raise DiscoError(f"Pictures numbered {least} to {most} {doubt}. {_ADD_FILES}")
    example = Path(numbered[least])
    return [
        numbered.get(number) or example.with_stem(str(number).zfill(len(example.stem))).as_posix()
        for number in range(firsts[0], firsts[0] + prompts)
    ]
