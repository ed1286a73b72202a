"""Heavy modules load late, so that help and mistakes come back at once."""

import sys
from collections.abc import Sequence

import tyro

from training.common.cli import plain_errors

from .options import CurateOptions


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(CurateOptions, args=arguments, prog="python -m training.curate")
    from .command import curate

    curate(options)


if __name__ == "__main__":
    with plain_errors():
        main(sys.argv[1:])
