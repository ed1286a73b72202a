"""Every command's --help comes back without waiting for a model library."""

from dataclasses import fields, is_dataclass

import pytest
from support.assets import ROOT
from support.runs import finish, started
from tyro._docstrings import get_field_docstring

from training.config.parsing import Command
from training.critic import __main__ as critic
from training.curate import bank
from training.curate.options import CurateOptions
from training.evaluate import __main__ as evaluate
from training.export import Export
from training.serve.__main__ import Serve

MODEL_LIBRARIES = {"diffusers", "transformers", "peft", "accelerate", "onnxruntime", "insightface", "open_clip"}
SUBCOMMANDS = {"training.evaluate": ("generate", "score", "compare"), "training.critic": ("label", "train", "test")}
MODULES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__main__")
    for file in sorted((ROOT / "training").rglob("*.py"))
    if '__name__ == "__main__"' in file.read_text(encoding="utf-8")
]
COMMANDS = [*MODULES, *(f"{module} {name}" for module, names in SUBCOMMANDS.items() for name in names)]


def test_the_commands_are_found():
    assert {"training.run", "training.export", "training.prompts", "training.serve", *SUBCOMMANDS} <= set(MODULES)


def test_a_command_that_loaded_triton_ends_quietly():
    pytest.importorskip("triton", reason="needs a CUDA build of torch")
    with started("-c", "from training.common.cli import plain_errors\nwith plain_errors(): import triton") as process:
        assert finish(process) == ""


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_no_model_library(command):
    with started("-X", "importtime", "-m", *command.split(), "--help") as process:
        output = finish(process)
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines() if line.startswith("import time:")}
    assert "usage" in output and "tyro" in imported
    assert not imported & MODEL_LIBRARIES
    assert "torch" not in imported or command.startswith("training.mini."), "only the miniature is made of tensors"


def options_of(cls):
    for option in fields(cls):
        if is_dataclass(option.type):
            yield from options_of(option.type)
        else:
            yield f"{cls.__name__}.{option.name}", get_field_docstring(cls, option.name, ())


def test_every_options_help_is_a_whole_sentence():
    commands = [Command, Export, Serve, *evaluate.COMMANDS.values(), *critic.COMMANDS.values()]
    commands += [CurateOptions, *bank.COMMANDS.values()]
    helps = dict(option for command in commands for option in options_of(command))
    assert len(helps) > 150
    assert {name for name, text in helps.items() if not text or len(text.split()) < 4 or text[-1] != "."} == set()
