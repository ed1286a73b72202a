"""`python -m training.evaluate`. Each command loads late, so that help and mistakes come back at once."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import tyro

from training.common.cli import plain_errors

from .options import CompareOptions, GenerateOptions, ScoreOptions

COMMANDS: dict[str, Any] = {"generate": GenerateOptions, "score": ScoreOptions, "compare": CompareOptions}


def main(arguments: Sequence[str]) -> None:
    options = tyro.extras.subcommand_cli_from_dict(
        COMMANDS, args=arguments, prog="python -m training.evaluate", description="Evaluate group pictures."
    )
    match options:
        case GenerateOptions() if options.gpus > 1 and "LOCAL_RANK" not in os.environ:
            from training.common.launch import launch

            from .generate.plan import plan_generation

            plan_generation(options)  # so that a mistake is reported once, and not by every rank
            launch(options.gpus, arguments, "training.evaluate")
        case GenerateOptions():
            from .generate import generate

            generate(options)
        case ScoreOptions():
            from .score import score

            score(options)
        case CompareOptions():
            from .compare import compare

            compare(options)


if __name__ == "__main__":
    with plain_errors():
        main(sys.argv[1:])
