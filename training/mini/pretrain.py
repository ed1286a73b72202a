"""`python -m training.mini.pretrain` remakes a miniature's base weights."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import torch
import tyro
from safetensors.torch import save_file
from tqdm import trange

from disco_core.files import atomic
from training.common.cli import plain_errors

BATCH = 64
PEAK_RATE = 2e-3
CARTOON_STEPS = 4000


@dataclass(frozen=True)
class Pretrain:
    """Teach a miniature its flaws, by flow matching on flawed images."""

    output: Path | None = None
    """The file to write. By default, the weights that ship with the package are replaced."""
    family: Literal["mini", "mini-narrative", "mini-photo"] = "mini"
    """The miniature to make. A cartoon takes about three minutes, and mini-photo about 80 minutes on two cores."""
    steps: int | None = None
    """The number of optimizer steps. By default, 4,000 for a cartoon and 5,000 for mini-photo, which then
    fine-tunes for two fifths as many."""
    seed: int = 0
    """The seed of the weights and of the images."""
    vae: Path | None = None
    """The folder of TAEF2's two files, for mini-photo. By default, they are downloaded."""
    face_pack: str = "buffalo_sc"
    """The face pack whose detector chooses mini-photo's training faces."""


def pretrain(options: Pretrain) -> None:
    torch.manual_seed(options.seed)
    transformer, shipped, notes = (_photo if options.family == "mini-photo" else _cartoon)(options)
    with atomic(options.output or shipped) as partial_file:
        save_file({name: weight.half() for name, weight in transformer.state_dict().items()}, partial_file, notes)


def _photo(options: Pretrain) -> tuple[torch.nn.Module, Path, dict[str, str]]:
    from disco_core.faces.analyser import Analyser
    from disco_core.faces.packs import find_pack
    from training.policies.taef2 import read_taef2

    from .photo import model
    from .photo import pretrain as photo
    from .photo.policy import new_policy

    encoder, steps = read_taef2("encoder", options.vae, torch.device("cpu")), options.steps or photo.STEPS
    analyser = Analyser(find_pack(options.face_pack), device="cpu")
    datasets = photo.make_datasets(steps, encoder, partial(analyser, mode="paper"))
    policy = new_policy(model.new_transformer(), torch.nn.Identity())
    photo.pretrain(policy, datasets, steps)
    return policy.transformer, model.BASE_WEIGHTS, {"license": model.LICENCE}


def _cartoon(options: Pretrain) -> tuple[torch.nn.Module, Path, dict[str, str]]:
    from training.objectives.denoising import Denoising, denoising_error

    from .cartoon import CARTOON_MODELS

    miniature, steps = CARTOON_MODELS[options.family], options.steps or CARTOON_STEPS
    policy = miniature.new_policy()
    transformer = policy.transformer
    optimizer = torch.optim.AdamW(transformer.parameters(), weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, PEAK_RATE, total_steps=steps, pct_start=0.05, cycle_momentum=False
    )
    for _ in trange(steps, disable=None):
        clean, condition = miniature.lesson(BATCH)
        example = Denoising(clean, torch.randn_like(clean), torch.rand(BATCH), condition)
        optimizer.zero_grad()
        denoising_error(policy, example).mean().backward()
        torch.nn.utils.clip_grad_norm_(transformer.parameters(), 1)
        optimizer.step()
        schedule.step()
    return transformer, miniature.weights, {}


if __name__ == "__main__":
    with plain_errors():
        pretrain(tyro.cli(Pretrain))
