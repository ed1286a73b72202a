"""Every model family, by the name that `--model.family` takes."""

import re
from importlib import import_module
from types import ModuleType

from training.config.models import MODELS
from training.mini import cartoon
from training.mini.photo import policy as photo
from training.policies import Family


def policy_module(family: str) -> ModuleType:
    return import_module(f"training.policies.{re.sub('[-.]', '_', family)}")


FAMILIES: dict[str, Family] = {
    **{model.family: policy_module(model.family).FAMILY for model in MODELS.values()},
    "mini": cartoon.GROUPS,
    "mini-narrative": cartoon.SCENES,
    "mini-photo": photo.FAMILY,
}
