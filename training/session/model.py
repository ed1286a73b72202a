"""Check, fit and load the image model. Training and `generate` both start it here."""

import math
from collections.abc import Callable

import torch

from disco_core.errors import DiscoError
from disco_core.fingerprints import sampled_digest, tensors_digest
from training.config.schema import Config, ModelConfig
from training.config.sizes import width_and_height
from training.families import FAMILIES
from training.memory.fit import check_fits, fit
from training.memory.footprint import MemoryUse
from training.policies import ModelSkeleton, Policy
from training.policies.quantisation import check_quantiser

MOST_CPU_PARAMETERS = 1e9


def check_model(config: Config) -> ModelSkeleton:
    """Check that the model can be had, and can generate the config's sizes. No weights are fetched."""
    skeleton = FAMILIES[config.model.family].skeleton(config.model)
    unit = skeleton.policy.pixels_per_token
    for size in (config.sampling.size, config.evaluation.size):
        if any(side % unit for side in width_and_height(size)):
            raise DiscoError(f"This model draws sizes that are multiples of {unit} px, which {size} is not.")
    return skeleton


def require_gpu(skeleton: ModelSkeleton, device: torch.device) -> None:
    parameters = skeleton.policy.transformer.num_parameters()
    if device.type == "cpu" and parameters > MOST_CPU_PARAMETERS:
        raise DiscoError(
            f"A model of {parameters / 1e9:.0f} billion parameters needs a GPU, and torch {torch.__version__} sees "
            "none. If there is one, install the build of torch that suits its driver."
        )


def fit_model(
    config: Config, count: Callable[[Config], MemoryUse], budget: float, remedy: str, say: Callable[[str, str], None]
) -> Config:
    """Return the config with the savings that it needs to stay within the budget of VRAM."""
    if budget < math.inf:
        found = check_fits(fit(config, count, budget), remedy)
        say("memory", found.describe_use())
        say("plan", found.describe_choices())
        config = found.config
    check_quantiser(config.model)
    return config


def load_model(config: ModelConfig, device: torch.device) -> tuple[Policy, str]:
    """Return the policy on its device, and a digest of its weights before any quantisation."""
    policy = FAMILIES[config.family].load(config, device)
    digest = tensors_digest(weight.flatten()[:16] for weight in policy.transformer.parameters())
    policy.place(config, device)
    return policy, digest


def files_digest(config: ModelConfig) -> str | None:
    """Return a digest of the model's single files, whatever their names and order, if it has any."""
    return " ".join(sorted(map(sampled_digest, config.single_files))) or None


def compile_blocks(policy: Policy) -> None:
    """One graph serves all blocks of a kind, but each batch shape, gradient mode and adapter state needs its own."""
    torch._dynamo.config.recompile_limit = 64
    torch._dynamo.config.suppress_errors = True  # a machine without Triton or a C compiler runs as it is
    policy.transformer.compile_repeated_blocks(dynamic=False)
