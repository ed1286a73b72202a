"""`python -m training.run`: train a LoRA. Heavy modules load late, so that help and mistakes come back at once."""

import os
import sys
from collections.abc import Sequence

from training.common.cli import plain_errors
from training.config.parsing import parse
from training.output.folder import RunFolder


def main(arguments: Sequence[str]) -> None:
    command = parse(arguments, lambda config: RunFolder(config).stored_settings())
    folder = RunFolder(command)
    folder.check()
    if command.download_only:
        from training.session.startup import fetch, make_plan

        fetch(make_plan(command))
        print("Everything that this run needs is on this machine. Set HF_HUB_OFFLINE=1 where there is no network.")
    elif folder.finished:
        print(f"This run is already finished: see {folder.report}. Raise --epochs, or pass another --output or --seed.")
    elif command.dry_run:
        from training.session.dry_run import dry_run

        dry_run(command, ranks=int(os.environ.get("WORLD_SIZE", command.gpus)))
    elif command.gpus > 1 and "LOCAL_RANK" not in os.environ:
        from training.common.launch import launch

        launch(command.gpus, arguments)
    else:
        from training.session.epochs import train

        train(command)


if __name__ == "__main__":
    with plain_errors():
        main(sys.argv[1:])
