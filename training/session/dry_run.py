"""`--dry-run`: check everything that a run checks, and print what it would cost."""

from dataclasses import replace

import psutil
import torch

from disco_core.errors import DiscoError, DownloadFailed
from training.config.schema import Config
from training.families import FAMILIES
from training.memory.estimate import Estimator
from training.memory.fit import budget_bytes
from training.memory.speed import H100_FLOPS, model_flops
from training.tasks.base import Task

from .startup import check_plan, fit_plan, make_plan, print_finding

ASSUMED_GPU_BYTES = 85e9  # an H100's 80 GiB


def dry_run(config: Config, ranks: int) -> None:
    """Print each check as it passes, and raise at the first that does not."""
    on_gpu = torch.cuda.is_available()
    if config.faces.engine == "auto":  # which the run's GPU would choose, if this is a login node
        config = replace(config, faces=replace(config.faces, engine="torch"))
    budget = budget_bytes(config, torch.device("cuda", 0)) if on_gpu or config.memory_gb else ASSUMED_GPU_BYTES
    try:
        plan = make_plan(config, print_finding)
        plan, estimator = check_plan(plan, torch.device("cpu"), ranks, budget, print_finding, wait=False)
    except DownloadFailed:
        if published := FAMILIES[config.model.family].published:
            print(f"A download failed, so the rest is for the published shapes of {config.preset}.")
            plan = make_plan(config, skeleton=published(config.model))
            _print_estimates(plan.task, *fit_plan(plan, ranks, budget, print_finding))
        raise
    _print_estimates(plan.task, plan.config, estimator)


def _print_estimates(task: Task, config: Config, estimator: Estimator) -> None:
    on_gpu, ranks = torch.cuda.is_available(), estimator.ranks
    _check_ram(estimator.ram_bytes(config), min(ranks, torch.cuda.device_count()) if on_gpu else 0)
    rate = model_flops(torch.device("cuda", 0)) if on_gpu else H100_FLOPS
    cost = estimator.estimate(config, rate, sum(spec.flops() for spec in task.scorer_specs))
    name = f"{torch.cuda.get_device_name()}, timed just now" if on_gpu else "an H100, since torch sees no GPU here"
    print(f"Estimates, from counting and not from a run, for {name}:")
    print_finding("passes", f"{cost.passes:.0f} per picture, of {cost.pass_flops / 1e12:.3g} TFLOP each")
    idle = f"idle {cost.idle_share:.0%} of the time with {config.groups_per_update} groups per update"
    print_finding("ranks", f"{ranks}, {idle}")
    print_finding(
        "hours", f"{cost.hours:.1f}, or {cost.hours * ranks:.0f} GPU-hours, at {rate / 1e12:.0f} TFLOP/s per GPU"
    )


def _check_ram(each: float, ranks_here: int) -> None:
    """A machine with no GPU is not the one that will train, so it has no ranks."""
    needed, free = each * ranks_here, psutil.virtual_memory().available
    if needed > free:
        raise DiscoError(
            f"The run needs {needed / 1e9:.1f} GB of RAM on this machine, which has {free / 1e9:.1f} GB free."
        )
    print_finding("RAM", f"{each / 1e9:.1f} GB for each rank")
