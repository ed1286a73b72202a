"""A task is what a run tries to improve. Nothing outside this folder asks which algorithm runs."""

from training.config.schema import Config

from .base import Task
from .characters.adpo import AdpoTask
from .characters.online import OnlineTask
from .disco import DirectTask, DiscoTask, SftTask

# By `--objective`.
TASKS: dict[str, type[Task]] = {"grpo": DiscoTask, "direct": DirectTask, "sft": SftTask, "adpo": AdpoTask}


def make_task(config: Config) -> Task:
    is_online = config.known_characters and config.objective == "grpo"
    return (OnlineTask if is_online else TASKS[config.objective])(config)
