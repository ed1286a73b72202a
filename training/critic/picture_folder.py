"""Group a folder's images by prompt, whatever generated them, and copy them into the label folder."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import NamedTuple

from disco_core.errors import DiscoError
from disco_core.files import atomic, file_sha256
from disco_core.images import as_pil, read_picture
from training.common.paths import find_pictures, original, printable
from training.evaluate.options import ScoreOptions
from training.evaluate.records import PROMPTS, REFERENCES_NOTE, noted_folder, read_generation
from training.evaluate.score.entries import Entry, list_entries, match_prompts
from training.prompts import Prompt, read_prompts

from .candidates import Group, wording
from .decisions import Decision, read_decisions
from .label_folder import PICTURES, check_settings, copy_references, name_references
from .options import LabelOptions

SHOWN_BY_BROWSERS = (".png", ".jpg", ".jpeg", ".webp")


class Found(NamedTuple):
    groups: list[Group]
    left_out: dict[str, str]  # the reason, by the image's name


class _Picture(NamedTuple):
    file: str
    generator: str
    copy: Path


def gather_pictures(options: LabelOptions, source: Path) -> Found:
    pictures, output = find_pictures(source), options.output.resolve()
    entries = [entry for entry in _entries(options, source, pictures) if entry.path]
    left_out = dict.fromkeys(sorted(pictures.keys() - {entry.file for entry in entries}), "No prompt names it.")
    left_out |= {entry.file: fault for entry in entries if (fault := _fault(entry, options))}
    entries = [entry for entry in entries if entry.file not in left_out]
    if missing := next((name for entry in entries for name in entry.references if not Path(name).is_file()), None):
        raise DiscoError(f"The reference {missing} is missing. Pass --references the folder at which its path starts.")
    prompts, references = name_references([_prompt(entry, options) for entry in entries])
    check_settings(options, {"pictures": "from a folder"})
    copy_references(references, output)
    with ThreadPoolExecutor(8) as pool:
        copies = list(pool.map(partial(_copy, output=output), entries))

    scenes: dict[tuple[str, tuple[str, ...]], tuple[Prompt, dict[str, _Picture]]] = {}
    for entry, prompt, copy in zip(entries, prompts, copies, strict=True):
        if isinstance(copy, str):
            left_out[entry.file] = copy
            continue
        _, known = scenes.setdefault((wording(prompt.prompt), prompt.references), (prompt, {}))
        picture = _Picture(entry.file, _sub_folder(entry.file) or printable(source.resolve().name), copy)
        if (first := known.setdefault(copy.stem, picture)) != picture:
            left_out[entry.file] = f"It is a copy of {first.file}."

    dealt = [
        _group(prompt, tuple(output / name for name in prompt.references), members)
        for prompt, known in scenes.values()
        for members in _dealt(list(known.values()), options.group_size)
    ]
    dealt += _parted_pairs(dealt, read_decisions(options.output, options.decisions))
    groups = [replace(group, number=at) for at, group in enumerate((each for each in dealt if len(each.files) > 1), 1)]
    alone = {group.files[0] for group in dealt} - {file for group in groups for file in group.files}
    left_out |= dict.fromkeys(sorted(alone), "No other picture is left with the same prompt and references.")
    if not groups:
        file, reason = next(iter(left_out.items()))
        raise DiscoError(f"No two pictures in {source} can be compared. {file}: {reason}")
    return Found(groups, left_out)


def _group(prompt: Prompt, cast: tuple[Path, ...], members: Iterable[_Picture]) -> Group:
    files, generators, paths = zip(*sorted(members, key=lambda each: each.copy), strict=True)  # a blind order
    return Group(0, prompt, cast, paths, generators, files)


def _parted_pairs(groups: Sequence[Group], decisions: Sequence[Decision]) -> list[Group]:
    """New images change the deal. Two that it parts get a group of their own, if a person has chosen between them."""
    chosen = {frozenset(each.pictures) for each in decisions if each.kind == "better" and each.value in each.pictures}
    places = {key: (group, at) for group in groups if chosen for at, key in enumerate(group.keys)}
    parted = []
    for keys in sorted(sorted(keys) for keys in chosen if keys <= places.keys()):
        (one, _), (other, _) = sides = places[keys[0]], places[keys[-1]]
        if one is not other and one.prompt is other.prompt:
            members = (_Picture(group.files[at], group.generators[at], group.pictures[at]) for group, at in sides)
            parted.append(_group(one.prompt, one.references, members))
    return parted


def _entries(options: LabelOptions, source: Path, pictures: dict[str, Path]) -> Iterator[Entry]:
    """Find each image's prompt as `score` does, except that every sub-folder may hold the same prompts again."""
    listed = read_prompts(options.prompts) if options.prompts else []
    if any(set(prompt.file or "") & {"/", "\\"} for prompt in listed) or read_generation(source):
        matched = match_prompts(source, pictures, listed or read_prompts(source / PROMPTS))
        yield from (_placed(entry, "", _start(options, source)) for entry in matched)
        return
    worded = defaultdict(list)
    for prompt in listed:
        worded[wording(prompt.prompt)].append(prompt)
    parts: dict[str, dict[str, Path]] = defaultdict(dict)
    for file, path in pictures.items():
        parts[_sub_folder(file)][file] = path
    for name, part in parts.items():
        folder, inside = source / original(name), {file.split("/", 1)[-1]: path for file, path in part.items()}
        generated, numbered = read_generation(folder), all(Path(file).stem.isdecimal() for file in part)
        if generated or (listed and (listed[0].file or len(listed) == 1 or numbered)):
            try:
                matched = match_prompts(folder, inside, read_prompts(folder / PROMPTS) if generated else listed)
            except DiscoError as error:
                doubt = str(error).replace(str(folder), name or "the folder")  # the page may be shared
                yield from (Entry(file, path, doubt=doubt) for file, path in part.items())
            else:
                yield from (_placed(entry, name, _start(options, folder)) for entry in matched)
        else:
            for entry in list_entries(ScoreOptions(source, options.output), part, None):
                yield _placed(_by_wording(entry, worded), "", _start(options, source))


def _start(options: LabelOptions, folder: Path) -> Path:
    """Return where the references' paths start for the images in this folder."""
    if not options.references and (way := (read_generation(folder) or {}).get("references")):
        return noted_folder(way, folder, REFERENCES_NOTE)
    return options.references or (options.prompts.parent if options.prompts else folder)


def _by_wording(entry: Entry, worded: Mapping[str, list[Prompt]]) -> Entry:
    """An image's own metadata names no references, so it takes those of the listed prompt with the same words."""
    if not worded or not entry.prompt:
        return entry
    same = {(prompt.people, prompt.references) for prompt in worded.get(wording(entry.prompt), ())}
    if len(same) != 1:
        doubt = 'comes with different references in --prompts. Give each a "file".' if same else "is not in --prompts."
        return replace(entry, prompt=None, doubt=f"Its prompt {doubt}")
    ((people, references),) = same
    return replace(entry, people=people, references=references)


def _placed(entry: Entry, sub_folder: str, start: Path) -> Entry:
    references = tuple(str(start.absolute() / name) for name in entry.references)
    return replace(entry, file=f"{sub_folder}/{entry.file}" if sub_folder else entry.file, references=references)


def _sub_folder(file: str) -> str:
    return file.partition("/")[0] if "/" in file else ""


def _fault(entry: Entry, options: LabelOptions) -> str | None:
    if not entry.prompt:
        return entry.doubt or "It holds no prompt. Give it a caption, or pass --prompts."
    return None if entry.people or options.people else "Its prompt gives no head count. Pass --people."


def _prompt(entry: Entry, options: LabelOptions) -> Prompt:
    return Prompt(entry.prompt or "", entry.people or options.people or 0, references=entry.references)


def _copy(entry: Entry, output: Path) -> Path | str:
    """Return the image's copy, which is named by its content, or else why the image cannot be read."""
    assert entry.path
    try:
        suffix = entry.path.suffix.lower()
        is_shown = suffix in SHOWN_BY_BROWSERS
        copy = output / PICTURES / f"{file_sha256(entry.path)[:16]}{suffix if is_shown else '.png'}"
        pixels = None if copy.exists() else read_picture(entry.path)
    except (DiscoError, OSError) as error:
        return entry.without_path(error)
    if pixels is not None:
        with atomic(copy) as file:
            if is_shown:
                shutil.copyfile(entry.path, file)
            else:
                as_pil(pixels).save(file, "png")
    return copy


def _dealt(pictures: Sequence[_Picture], most: int) -> list[Sequence[_Picture]]:
    """Deal a prompt's images into as few groups as hold them, so that each generator is spread over the groups."""
    count, ordered = ceil(len(pictures) / most), sorted(pictures, key=lambda each: each.generator)
    return [ordered[first::count] for first in range(count)]
