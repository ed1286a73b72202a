"""`python -m training.critic`. Each command loads late, so that help and mistakes come back at once."""

import sys
from collections.abc import Sequence
from typing import Any

import tyro

from training.common.cli import plain_errors

from .options import AccuracyOptions, LabelOptions, TrainOptions

COMMANDS: dict[str, Any] = {"label": LabelOptions, "train": TrainOptions, "test": AccuracyOptions}


def main(arguments: Sequence[str]) -> None:
    options = tyro.extras.subcommand_cli_from_dict(
        COMMANDS, args=arguments, prog="python -m training.critic", description="Make a critic of narrative pictures."
    )
    match options:
        case LabelOptions():
            from .label import label

            label(options, arguments)
        case TrainOptions():
            from .train import train

            train(options, arguments)
        case AccuracyOptions():
            from .accuracy import measure_accuracy

            measure_accuracy(options)


if __name__ == "__main__":
    with plain_errors():
        main(sys.argv[1:])
