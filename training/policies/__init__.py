"""A policy is an image model as the trainer sees it. Each family has one file, which `family` names."""

from importlib import import_module
from typing import cast

from disco_core.errors import DiscoError

from ..config import Config
from ..sizes import width_and_height
from .base import Condition, Family, Outline, Policy

__all__ = ["Condition", "Outline", "Policy", "checked_outline", "family"]


def family(name: str) -> Family:
    module = "mini" if name == "mini-narrative" else name.replace("-", "_")
    return cast(Family, import_module(f".{module}", __name__))


def checked_outline(config: Config) -> Outline:
    outline = family(config.model.family).outline(config.model)
    unit = outline.policy.pixels_per_token
    for size in (config.sampling.size, config.evaluation.size):
        if any(side % unit for side in width_and_height(size)):
            raise DiscoError(f"This model draws sizes that are multiples of {unit} px, which {size} is not.")
    return outline
