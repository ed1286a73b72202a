"""Loading a saved critic. torch and transformers are imported here at the last moment."""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import DiscoError
from ..fingerprints import model_id
from .folder import DETECTOR, WEIGHTS, check_critic, fetch_critic, read_card

if TYPE_CHECKING:
    from .network import Critic

OLDEST_TRANSFORMERS = "4.56"


def load_critic(folder: Path, device: str = "auto") -> Critic:
    """A torch module that is an AspectScorer and runs wherever it is moved."""
    _check_transformers()
    from safetensors.torch import load_file

    from ..devices import choose_device
    from .network import Critic

    name, card, target = check_critic(folder), read_card(folder), choose_device(device)
    base = fetch_critic(folder)
    if model_id(card.base, base).rpartition("@")[2] != card.base_id.rpartition("@")[2]:
        raise DiscoError(f"The critic in {folder} was trained on {card.base_id}, but {base} holds other weights.")
    critic = Critic(card, base, name, folder / DETECTOR)
    try:
        critic.adapter.load_state_dict(load_file(folder / WEIGHTS))
    except RuntimeError as error:
        raise DiscoError(f"{folder / WEIGHTS} does not fit {card.base_id}: {str(error)[:300]}") from error
    return critic.requires_grad_(False).to(target)


def _check_transformers() -> None:
    """ComfyUI allows older releases, whose vision-language models take other arguments."""
    from packaging.version import Version

    if Version(found := version("transformers")) < Version(OLDEST_TRANSFORMERS):
        raise DiscoError(
            f"A critic needs transformers {OLDEST_TRANSFORMERS} or later, and this Python has {found}. "
            "Run: pip install --upgrade transformers"
        )
