"""`--dry-run`: check everything that a run checks, and print what it would cost."""

from dataclasses import replace

import torch

from training.config.schema import Config
from training.memory.estimate import ASSUMED_FLOPS
from training.memory.fit import budget_bytes

from .startup import check_plan, make_plan, print_finding

ASSUMED_GPU_BYTES = 85e9  # an H100's 80 GiB


def dry_run(config: Config, ranks: int) -> None:
    """Print each check as it passes, and raise at the first that does not."""
    on_gpu = torch.cuda.is_available()
    if config.faces.engine == "auto":  # which the run's GPU would choose, if this is a login node
        config = replace(config, faces=replace(config.faces, engine="torch"))
    budget = budget_bytes(config, torch.device("cuda", 0)) if on_gpu or config.memory_gb else ASSUMED_GPU_BYTES
    plan = make_plan(config, print_finding)
    plan, estimator = check_plan(plan, torch.device("cpu"), ranks, budget, print_finding, wait=False)
    cost = estimator.estimate(plan.config)
    name = torch.cuda.get_device_name() if on_gpu else "an H100, since torch sees no GPU here"
    print(f"Estimates, from counting and not from a run, for {name}:")
    print_finding("passes", f"{cost.passes:.0f} per picture, of {cost.pass_flops / 1e12:.3g} TFLOP each")
    idle = f"idle {cost.idle_share:.0%} of the time with {config.groups_per_update} groups per update"
    print_finding("ranks", f"{ranks}, {idle}")
    rate = f"{ASSUMED_FLOPS / 1e12:.0f} TFLOP/s per GPU"
    print_finding("hours", f"{cost.hours:.1f}, or {cost.hours * ranks:.0f} GPU-hours, at {rate}")
