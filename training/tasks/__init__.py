"""A task is what a run tries to improve. Nothing outside this folder asks which algorithm runs."""

from disco_core.errors import DiscoError
from training.config.schema import Config

from .base import Task
from .characters.adpo import AdpoTask
from .characters.online import OnlineTask
from .disco import DirectTask, DiscoTask, SftTask

# By `--objective`.
TASKS: dict[str, type[Task]] = {"grpo": DiscoTask, "direct": DirectTask, "sft": SftTask, "adpo": AdpoTask}


def make_task(config: Config) -> Task:
    if config.objective != "adpo" and config.adpo.pairs:
        raise DiscoError("--adpo.pairs needs --recipe adpo.")
    if config.objective == "adpo" or not config.known_characters:
        return TASKS[config.objective](config)
    if config.objective != "grpo":
        raise DiscoError("Known characters are trained by --objective grpo or adpo. Or pass --no-known-characters.")
    return OnlineTask(config)
