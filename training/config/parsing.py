"""From a command line to a checked Config. Later wins: preset and recipe, stored run, config file, command line."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tyro
from pydantic import ValidationError
from tyro.conf import Positional

from disco_core.errors import DiscoError
from training.common.cli import Gpus, describe_fault, type_adapter

from .presets import defaults, has_characters, model_conflicts, suited_defaults
from .schema import Config, PresetName, RecipeName

CONFIG_VERSION = 1
MAX_FILE_BYTES = 1 << 20
# A run's config.json may be older than these settings, and must not get a recipe's values for them.
_AS_BEFORE = {
    "known_characters": False,
    "adpo": {"distinguishability": False, "round_epochs": None, "pairs_per_prompt": None},
}


@dataclass(frozen=True)
class Command(Config):
    """Train a LoRA that draws the right number of different people. Run the same command again to resume."""

    config: Path | None = None
    """A TOML or JSON file of these settings. A run's own config.json is one."""
    gpus: Gpus = 1
    """The number of ranks to start on this machine. Without a GPU, they run on the CPU. Launchers set their own."""
    dry_run: bool = False
    """Check everything, print what the run would cost, and stop."""
    download_only: bool = False
    """Fetch every model that the run needs, and stop."""


@dataclass(frozen=True)
class _Undecided(Command):
    preset: Positional[PresetName | None] = None  # type: ignore[assignment]
    recipe: RecipeName | None = None  # type: ignore[assignment]


# Takes a command, and whether it names a preset, a recipe or a config file.
StoredSettings = Callable[[Command, bool], dict[str, Any] | None]


def parse(arguments: Sequence[str], stored: StoredSettings = lambda command, is_named: None) -> Command:
    """Read a command line, over the settings of the run that it resumes, if `stored` finds one."""
    # The defaults depend on the preset, the recipe and the file, so a first reading finds those three.
    first = _read_command_line([word for word in arguments if word not in ("-h", "--help")], _Undecided())
    file, source = _read_file(first.config) if first.config else {}, str(first.config)
    in_file: dict[str, Any] = {key: file.pop(key) for key in ("preset", "recipe") if key in file}
    _validated(in_file, source)
    chosen = in_file | {key: value for key in ("preset", "recipe") if (value := getattr(first, key))}
    usual = defaults(chosen.get("preset", "mini"), chosen.get("recipe"))
    _refuse_leftovers(
        file, defaults(in_file.get("preset", usual.preset), in_file.get("recipe", usual.recipe)), usual, source
    )

    def read_over(below: Mapping[str, Any]) -> Command:
        default = _validated(_merged(below, file | chosen), source)
        return _validated(asdict(_read_command_line(arguments, default)), "the command line")

    command = read_over(asdict(usual))
    if settings := stored(command, bool(chosen or file)):  # new defaults must not change a run that has begun
        begun = _validated(_without_version(settings, command.folder), f"the run in {command.folder}")
        command = read_over(asdict(begun) | {"output": command.output})
    else:
        sets_discos_reward = command.reward != usual.reward
        if command.recipe == "fast" and not sets_discos_reward and has_characters(command):
            command = read_over(asdict(usual) | {"known_characters": True})
        if (suited := suited_defaults(command)) != usual:
            command = read_over(asdict(suited))
    if problem := next(_conflicts(command), None):
        raise DiscoError(problem)
    return command


def as_json(config: Config) -> dict[str, Any]:
    """The settings as config.json holds them."""
    return {"version": CONFIG_VERSION, **type_adapter(Config).dump_python(config, mode="json")}


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted names."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def _read_command_line(arguments: Sequence[str], default: Command) -> Command:
    return tyro.cli(type(default), args=arguments, default=default, prog="python -m training.run")


def _read_file(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise DiscoError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MB, so it is not a config file.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings = json.loads(text, object_pairs_hook=_table) if path.suffix.lower() == ".json" else tomllib.loads(text)
        if not isinstance(settings, dict) or not settings:
            raise ValueError("it holds no table of settings")
        settings = _table(list(settings.items()))
    except (ValueError, RecursionError) as error:
        raise DiscoError(f"{path} cannot be read as UTF-8 TOML or JSON settings: {error}") from error
    return _without_version(_merged(_AS_BEFORE, settings) if "version" in settings else settings, path)


def _without_version(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    if settings.pop("version", CONFIG_VERSION) != CONFIG_VERSION:
        raise DiscoError(f"{path} was written by another release. This one reads version {CONFIG_VERSION}.")
    return settings


def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Names may be spelled as on the command line, but only once."""
    table = {}
    for spelling, value in pairs:
        name = spelling.lower().replace("-", "_")
        if name in table:
            raise ValueError(f"{spelling} is set twice")
        if isinstance(value, str) and re.search(r"[\x00-\x1f]", value):
            raise ValueError(f"a backslash in {spelling} became a control character; write paths with /")
        table[name] = _table(list(value.items())) if isinstance(value, dict) else value
    return table


def _merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for name, value in above.items():
        both_tables = isinstance(value, dict) and isinstance(below.get(name), dict)
        # TOML has no null, so it spells one as the command line does.
        merged[name] = _merged(below[name], value) if both_tables else None if value == "None" else value
    return merged


def _validated(settings: Mapping[str, Any], source: str) -> Command:
    try:
        return type_adapter(Command).validate_python(settings, extra="forbid")
    except ValidationError as error:
        faults = [f"\n  {'.'.join(map(str, fault['loc']))}: {describe_fault(fault)}" for fault in error.errors()]
        raise DiscoError(f"Bad settings in {source}:{''.join(faults)}") from error


def _refuse_leftovers(file: Mapping[str, Any], written_for: Config, usual: Config, source: str) -> None:
    """A file for another preset or recipe would override the command line's, and train that under the wrong name."""
    given, old, new = flattened(file), flattened(as_json(written_for)), flattened(as_json(usual))
    if clashes := [name for name in new if name in given and old[name] != new[name] != given[name]]:
        raise DiscoError(
            f"{source} is for {written_for.preset} with the recipe {written_for.recipe}, and would override what "
            f"{usual.preset} with {usual.recipe} needs: {', '.join(clashes)}. Take these out of it, or leave it out."
        )


def _conflicts(config: Config) -> Iterator[str]:
    groups, updates = config.sampling.groups, config.optimizer.updates
    if groups % updates:
        yield f"--optimizer.updates {updates} must divide --sampling.groups {groups}."
    if config.objective != "direct" and (config.grpo.window or 0) >= config.sampling.steps:
        yield f"--grpo.window {config.grpo.window} must be less than --sampling.steps {config.sampling.steps}."
    if config.objective == "direct" and config.grpo != defaults(config.preset, config.recipe).grpo:
        yield "The grpo settings do nothing under --objective direct. Use --direct.*, or add --objective grpo."
    if config.quality.servers and config.quality.model not in ("hpsv3", "hpsv2.1"):
        yield "--quality.servers needs --quality.model hpsv3 or hpsv2.1."
    for name in config.reward.custom:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in asdict(config.reward.weights):
            yield f"A reward of your own needs a new name, of lower-case letters, digits and _, which {name!r} is not."
    if "wandb" in config.trackers and not find_spec("wandb"):
        yield "--trackers wandb needs the wandb package: pip install '.[wandb]'."
    yield from model_conflicts(config)
