"""A task is what a run tries to improve. Nothing outside this folder asks which algorithm runs."""

from training.config.schema import Config

from .adpo import AdpoTask
from .base import Task
from .disco import DirectTask, DiscoTask, SftTask

# By `--objective`.
TASKS: dict[str, type[Task]] = {"grpo": DiscoTask, "direct": DirectTask, "sft": SftTask, "adpo": AdpoTask}


def make_task(config: Config) -> Task:
    return TASKS[config.objective](config)
