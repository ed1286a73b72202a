"""The memory that each preset is counted to need at full size. gpu.py holds such counts against a GPU's real peak."""

import gc
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import cpu_offload
from gpu_models import architecture, random_policy
from gpu_training import bright_trainer
from PIL import Image
from report import print_json, print_table
from transformers import Qwen3Config, Qwen3Model

from training.config.models import MODELS
from training.config.parsing import parse
from training.config.schema import Config
from training.memory.estimate import Estimator
from training.memory.fit import fit
from training.memory.footprint import FRAGMENTATION, VISITING_SHARE, Footprint, MemoryUse
from training.memory.speed import H100_FLOPS, SHARE_OF_PEAK
from training.policies.adapter import Adapter
from training.policies.rollout import roll_out
from training.prompts import Prompt, generate_prompts
from training.tasks import make_task

BUDGET = 24e9
RTX_4090_FLOPS = SHARE_OF_PEAK * 165e12  # its published bfloat16 peak, at the share that an H100 reaches
TINY = "--sampling.size 32 --evaluation.size 32 --model.text-tokens 8 --model.reference-size 64 --lora.rank 4"
# Each preset with its number of references. The first three are its family's heaviest, and gpu.py measures them.
CASES = [("flux-dev", 0), ("z-image", 0), ("flux2-klein-base", 4)]
CASES += [(name, 0) for name in MODELS if (name, 0) not in CASES] + [("flux2-klein", 4), ("flux-dev --recipe fast", 0)]


def cases(count: int, options: str = "") -> Iterator[tuple[Config, Prompt]]:
    longest = max(generate_prompts("test"), key=lambda prompt: len(prompt.prompt))
    with tempfile.TemporaryDirectory() as folder:
        Image.new("RGB", (1024, 1024)).save(reference := str(Path(folder, "face.png")))
        for preset, references in CASES[:count]:
            config = parse(shlex.split(f"{preset} --quality.model hpsv2.1 {options} --trackers"))
            yield config, replace(longest, references=(reference,) * references)


def counters(config: Config, prompt: Prompt, tiny: bool) -> tuple[Estimator, Callable[[Config], MemoryUse]]:
    skeleton = architecture(config.model, tiny).published_skeleton(config.model)
    task, footprint = make_task(config), Footprint(skeleton, prompt)
    estimator = Estimator(footprint, config.lora, task.workload, ranks=1)
    return estimator, partial(
        estimator.memory_use, scorers={"all": sum(spec.gpu_bytes() for spec in task.scorer_specs)}
    )


def counted_row(config: Config, prompt: Prompt) -> dict[str, Any]:
    estimator, count = counters(config, prompt, tiny=False)
    unsaved, planned, least = (fit(config, count, budget) for budget in (1e15, BUDGET, 0))
    scoring = sum(spec.flops() for spec in make_task(config).scorer_specs)
    on_one = estimator.estimate(planned.config, RTX_4090_FLOPS, scoring)
    estimator.ranks = 8
    on_eight = estimator.estimate(fit(config, count, 80e9).config, H100_FLOPS, scoring)
    return {
        "preset": config.preset,
        "recipe": config.recipe,
        "references": len(prompt.references),
        "gb_with_no_savings": unsaved.total / 1e9,
        "gb_at_least": least.total / 1e9,
        "gb_within_24": planned.total / 1e9,
        "passes": on_one.passes,
        "hours_on_a_4090": on_one.hours,
        "hours_on_8_h100s": on_eight.hours,
        "plan": planned.describe_choices(),
    }


def measured_rows(device: torch.device, tiny: bool) -> Iterator[dict[str, Any]]:
    for config, prompt in cases(3, f"{TINY} --model.quantised True" if tiny else ""):
        yield _measured_row(config, prompt, device, tiny)
        gc.collect()
        torch.cuda.empty_cache()


def _measured_row(config: Config, prompt: Prompt, device: torch.device, tiny: bool) -> dict[str, Any]:
    """One short micro-batch of each phase under the plan for 24 GB. Text encoders and scorers are on neither side."""
    estimator, count = counters(config, prompt, tiny)
    skeleton, plan = estimator.footprint.skeleton, fit(config, count, BUDGET)
    sampling = replace(plan.config.sampling, groups=1, group_size=max(plan.config.sampling.micro_batch, 2), steps=3)
    config = replace(plan.config, sampling=sampling, optimizer=replace(config.optimizer, updates=1))
    parts = count(config)
    text = skeleton.text_bytes * (VISITING_SHARE if config.model.offload_text else 1)
    counted = (parts["base"] + parts["encoders"] - text + parts["LoRA"] + parts["work"]) * (1 + FRAGMENTATION)

    policy = random_policy(config.model, device, tiny)
    policy.place(config.model, device)
    if config.model.gradient_checkpointing:
        policy.transformer.enable_gradient_checkpointing()
    adapter = Adapter(policy.transformer, policy.lora_targets, config.lora)
    trainer = bright_trainer(config, policy, adapter, adapter.starting_weights(torch.Generator()), prompt)
    if on_gpu := device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    # The second epoch has Adam's moments.
    ratio_error = [trainer.train_epoch(epoch).get("ratio_error") for epoch in range(2)][-1]
    generators = [torch.Generator()] * config.evaluation.micro_batch
    policy.decode(roll_out(policy, policy.encode([prompt]), generators, config.evaluation.size, steps=1).final)
    peak = torch.cuda.max_memory_allocated() if on_gpu else None
    return {
        "preset": config.preset,
        "references": len(prompt.references),
        "quantised": bool(config.model.quantised),
        "ratio_error": None if ratio_error is None else f"{ratio_error:.0e}",
        "counted_gb": counted / 1e9,
        "peak_gb": peak and peak / 1e9,
        "within_count": peak and peak <= counted,
    }


@torch.no_grad()
def offloaded_text_seconds(device: torch.device, tiny: bool) -> float:
    """One prompt of 512 tokens through a Qwen3-4B that is kept off the GPU. A run pays this once per group."""
    width, layers = (32, 1) if tiny else (2560, 36)
    shapes = Qwen3Config(
        hidden_size=width, intermediate_size=round(3.8 * width), num_hidden_layers=layers, num_key_value_heads=8
    )
    with device:
        encoder = Qwen3Model._from_config(shapes, dtype=torch.bfloat16)
    encoder, tokens = cpu_offload(encoder.cpu(), device), torch.zeros(1, 512, dtype=torch.long, device=device)
    encoder(tokens).last_hidden_state.sum().item()
    start = time.perf_counter()
    encoder(tokens).last_hidden_state.sum().item()
    return time.perf_counter() - start


if __name__ == "__main__":
    rows = [counted_row(config, prompt) for config, prompt in cases(len(CASES))]
    print_table(rows)
    print_json({"counted": rows})
