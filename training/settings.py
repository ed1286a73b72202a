"""From a command line to a checked Config. Later wins: preset, recipe, config file, command line."""

import json
import math
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tyro
from pydantic import TypeAdapter, ValidationError
from tyro.conf import Positional

from disco_core.errors import DiscoError

from .config import Config, Count, PresetName, RecipeName
from .presets import PRESETS, defaults

CONFIG_VERSION = 1
MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Command(Config):
    """Train a LoRA that draws the right number of different people. Run the same command again to resume."""

    config: Path | None = None
    """A TOML or JSON file of these settings. A run's own config.json is one."""
    gpus: Count = 1
    """Ranks to start on this machine; without a GPU they run on the CPU. torchrun and accelerate set their own."""
    dry_run: bool = False
    """Check everything, print what the run would cost, and stop."""
    download_only: bool = False
    """Fetch every model that the run needs, and stop."""


@dataclass(frozen=True)
class _Undecided(Command):
    preset: Positional[PresetName | None] = None  # type: ignore[assignment]
    recipe: RecipeName | None = None  # type: ignore[assignment]


def parse(arguments: Sequence[str]) -> Command:
    # The defaults depend on the preset, the recipe and the file, so a first reading finds those three.
    first = _read_command_line([word for word in arguments if word not in ("-h", "--help")], _Undecided())
    file = _read_file(first.config) if first.config else {}
    chosen = _validated({key: file[key] for key in ("preset", "recipe") if key in file}, str(first.config))
    preset = first.preset or (chosen.preset if "preset" in file else "mini")
    recipe = first.recipe or (chosen.recipe if "recipe" in file else None)
    below = _validated(_merged(asdict(defaults(preset, recipe)), file), str(first.config))
    command = _validated(asdict(_read_command_line(arguments, below)), "the command line")
    if problem := next(_conflicts(command), None):
        raise DiscoError(problem)
    return command


def as_json(config: Config) -> dict[str, Any]:
    """The settings as config.json holds them."""
    return {"version": CONFIG_VERSION, **TypeAdapter(Config).dump_python(config, mode="json")}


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
        return TypeAdapter(Command).validate_python(settings, extra="forbid")
    except ValidationError as error:
        faults = [
            f"\n  {'.'.join(map(str, fault['loc']))}: "
            + ("no such setting" if "unexpected" in fault["type"] else f"{fault['msg']}, not {fault['input']!r}")
            for fault in error.errors()
        ]
        raise DiscoError(f"Bad settings in {source}:{''.join(faults)}") from error


def _conflicts(config: Config) -> Iterator[str]:
    groups, updates, weights = config.sampling.groups, config.optimizer.updates, asdict(config.reward.weights)
    mini_scorers = "mini" in (
        config.faces.pack,
        config.quality.model,
        config.evaluation.quality,
        config.adpo.judge.model,
    )
    if groups % updates:
        yield f"--optimizer.updates {updates} must divide --sampling.groups {groups}."
    if config.grpo.window and config.grpo.window >= config.sampling.steps:
        yield f"--grpo.window {config.grpo.window} must be less than --sampling.steps {config.sampling.steps}."
    if not all(0 <= weight <= 1e6 for weight in weights.values()) or not any(weights.values()):
        yield f"Reward weights must be finite, not negative and not all 0, but are {weights}."
    side = PRESETS[config.model.family].sampling.size if config.model.is_miniature else None
    if side and {config.sampling.size, config.evaluation.size} != {side}:
        yield f"The miniature draws only at {side} px."
    if config.model.vae and config.model.family != "mini-photo":
        yield "--model.vae is for mini-photo. The other presets take their VAE from --model.source."
    if not config.model.is_cartoon and mini_scorers:
        yield "The scorers named mini can read only the miniature's pictures."
    if config.quality.servers and config.quality.model in (None, "mini"):
        yield "--quality.servers needs --quality.model hpsv3 or hpsv2.1."
    if "wandb" in config.trackers and not find_spec("wandb"):
        yield "--trackers wandb needs the wandb package: pip install '.[wandb]'."
    if config.objective == "adpo":
        yield from _adpo_conflicts(config)


def _adpo_conflicts(config: Config) -> Iterator[str]:
    adpo = config.adpo
    if not config.model.is_cartoon and not (config.prompts.file and config.evaluation.prompts):
        yield "ADPO needs --prompts.file and --evaluation.prompts, from `python -m training.prompts narrative`."
    if not adpo.aspects or len(set(adpo.aspects)) < len(adpo.aspects):
        yield "--adpo.aspects needs at least one aspect, and each only once."
    if adpo.critic_servers and not adpo.critic:
        yield "--adpo.critic-servers needs --adpo.critic, the critic that they must run."
    if not adpo.critic and not (adpo.judge.model and config.quality.model):
        yield "Without --adpo.critic, ADPO needs --adpo.judge.model and --quality.model."
    if adpo.beta_range * (math.exp(adpo.beta_slope * adpo.beta_centre) - 1) >= 1:
        yield "With this --adpo.beta-range, slope and centre, beta turns negative and close pairs train backwards."
