"""A task is what a run tries to improve. Nothing outside this folder asks which algorithm runs."""

from training.config.schema import Config

from .adpo import AdpoTask
from .base import Task
from .disco import DiscoTask, SftTask

TASKS: dict[str, type[Task]] = {"grpo": DiscoTask, "sft": SftTask, "adpo": AdpoTask}  # by `--objective`


def make_task(config: Config) -> Task:
    return TASKS[config.objective](config)
