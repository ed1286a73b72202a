"""The `generate` command."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import torch
from diffusers import ModelMixin
from PIL import Image
from torch import Tensor
from torch.nn.functional import linear
from tqdm import tqdm

from disco_core.errors import DiscoError
from disco_core.files import atomic
from disco_core.lora import Lora, check_fits_layers
from training.common.paths import printable
from training.common.ranks import Ranks
from training.memory.fit import claim_budget
from training.memory.footprint import Footprint
from training.policies.rollout import generate_images
from training.prompts.references import heaviest
from training.session.model import fit_model, load_model, require_gpu
from training.session.startup import keep_quiet, print_finding

from ..options import GenerateOptions
from .plan import GenerationPlan, plan_generation


def generate(options: GenerateOptions) -> None:
    plan, ranks = plan_generation(options), Ranks()
    require_gpu(plan.skeleton, ranks.device)
    attach_lora(plan.skeleton.policy.transformer, plan.lora)  # a misfit shows before weights are read
    plan = _fit(plan, ranks)
    if (
        ranks.is_main
        and any(each.references for each in plan.prompts)
        and not plan.record["settings"]["reference_size"]
    ):
        print(f"The prompts' references are left out: {options.preset} draws these from their text alone.", flush=True)
    with plan.folder.lock("drawing into") if ranks.is_main else nullcontext():
        if ranks.is_main:
            plan.check_folder()  # again, now that nobody else can change it
            plan.write()
        ranks.wait()
        if not all(ranks.gather([options.output.is_dir()])):
            raise DiscoError(f"Not every rank sees {options.output}. It must be on a shared disk.")
        # One rank decides what is left, so that the shares fit together.
        if mine := ranks.share(ranks.gather(plan.unfinished_batches() if ranks.is_main else [])):
            _generate_batches(plan, mine, ranks)
        ranks.close()
    if ranks.is_main:
        print(f"{len(plan.prompts):,} pictures by {options.preset} are in {printable(options.output)}")


def attach_lora(transformer: ModelMixin, lora: Lora) -> None:
    """Add a branch beside each layer, like the trainer's: merging into bf16 weights would round much of it away."""
    layers, place = dict(transformer.named_modules()), (transformer.device, transformer.dtype)
    check_fits_layers(lora, layers)
    for name, (down, up) in lora.items():
        layers[name].register_forward_hook(partial(_add_branch, down.to(*place), up.to(*place)))


def _add_branch(down: Tensor, up: Tensor, layer: torch.nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + linear(linear(inputs[0], down), up)


def _fit(plan: GenerationPlan, ranks: Ranks) -> GenerationPlan:
    footprint = Footprint(plan.skeleton, heaviest(plan.conditions, plan.config.model.reference_size))
    lora = {"LoRA": sum(factor.nbytes for factors in plan.lora.values() for factor in factors)}
    count, budget = partial(footprint.memory_use, others=lora), claim_budget(plan.config, ranks)
    say = print_finding if ranks.is_main else keep_quiet
    return plan.with_savings(fit_model(plan.config, count, budget, "Lower --size or --reference-size.", say))


def _generate_batches(plan: GenerationPlan, batches: Sequence[Sequence[int]], ranks: Ranks) -> None:
    (policy, _), settings = load_model(plan.config.model, ranks.device), plan.config.evaluation
    attach_lora(policy.transformer, plan.lora)
    for batch in tqdm(batches, "Generating", unit="batch", disable=not ranks.is_main or None):
        prompts, seeds = [plan.conditions[index] for index in batch], [plan.seeds[index] for index in batch]
        images = generate_images(policy, prompts, seeds, settings.size, settings.steps)
        for index, image in zip(batch, images.cpu().numpy(), strict=True):
            if not plan.path(index).exists():
                with atomic(plan.path(index)) as unfinished:
                    Image.fromarray(image).save(unfinished, "PNG")
