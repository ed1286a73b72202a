"""`python -m training.run`: train a LoRA. Heavy modules load late, so that help and mistakes come back at once."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from training.common.cli import plain_errors
from training.config.parsing import Command, parse
from training.output.folder import RunFolder, read_run_settings


def main(arguments: Sequence[str]) -> None:
    command = parse(arguments, _settings_to_resume)
    if command.download_only:
        from training.session.startup import fetch, make_plan

        fetch(make_plan(command))
        print("Everything that this run needs is on this machine. Set HF_HUB_OFFLINE=1 where there is no network.")
        return
    folder = RunFolder(command)
    folder.check()
    if folder.finished:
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


def _settings_to_resume(command: Command, is_named: bool) -> dict[str, Any] | None:
    """Return the settings of the run that a command resumes.

    One that never saved may be corrected, but a command that names no model must not turn it into the default run.
    """
    if command.download_only and not command.output:
        return None
    if saved := RunFolder(command).stored_settings():
        return saved
    unsaved = None if is_named else read_run_settings(command.folder)
    return unsaved if unsaved and (unsaved["preset"], unsaved["recipe"]) != (command.preset, command.recipe) else None


if __name__ == "__main__":
    with plain_errors():
        main(sys.argv[1:])
