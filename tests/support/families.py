"""Tiny policies of every family, and pictures for them to refer to."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from training.config.models import MODELS
from training.config.presets import defaults
from training.families import FAMILIES
from training.policies.rollout import roll_out

from .pipelines import BUILDERS

CPU = torch.device("cpu")
# Each family's first preset that takes guidance.
ONE_OF_EACH = [
    next(name for name, each in MODELS.items() if each.family == family and each.steps > 8) for family in BUILDERS
]


def source(tmp_path_factory, preset):
    """The preset's tiny pipeline, which is built once."""
    folder, model = tmp_path_factory.getbasetemp() / f"pipeline-{preset}", MODELS[preset]
    return folder if folder.exists() else BUILDERS[model.family](folder, distilled=model.steps <= 8)


def write_references(folder):
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    for name, shape in {"a.png": (64, 64), "b.png": (71, 103), "c.png": (97, 65)}.items():
        Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize(shape).save(folder / name)
    return tuple(str(path) for path in sorted(folder.glob("*.png")))


def loaded(tmp_path_factory, preset, **settings):
    usual = {"source": str(source(tmp_path_factory, preset)), "precision": "fp32", "text_tokens": 128}
    config = replace(defaults(preset).model, **usual | settings)
    policy = FAMILIES[config.family].load(config, CPU)
    policy.place(config, CPU)
    return policy


def seeded(*seeds):
    return [torch.Generator().manual_seed(seed) for seed in seeds]


def drawn(policy, prompts, *seeds, size=64, steps=3):
    return policy.decode(roll_out(policy, policy.encode(prompts), seeded(*seeds), size, steps).final).numpy()
