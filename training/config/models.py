"""The full-size models, each under its preset's name. A line here gives every command a new preset."""

from typing import NamedTuple


class Model(NamedTuple):
    family: str  # names its file in policies/, with _ for - and .
    source: str
    guidance: float
    steps: int  # its makers'
    fast_steps: int  # a distilled model keeps its own. A base spends most steps near noise, so it gets more
    noise: float = 0.9  # GRPO's. A long step overshoots its noise level, so a model with few explores less


MODELS = {
    "flux-dev": Model("flux", "black-forest-labs/FLUX.1-dev", 3.5, 28, 8),
    "flux-krea": Model("flux", "black-forest-labs/FLUX.1-Krea-dev", 4.5, 28, 8),
    "z-image": Model("z-image", "Tongyi-MAI/Z-Image", 4, 50, 10),
    "z-image-turbo": Model("z-image", "Tongyi-MAI/Z-Image-Turbo", 0, 8, 8, noise=0.7),
    "flux2-klein": Model("flux2-klein", "black-forest-labs/FLUX.2-klein-4B", 1, 4, 4, noise=0.6),
    "flux2-klein-base": Model("flux2-klein", "black-forest-labs/FLUX.2-klein-base-4B", 4, 50, 10),
    "krea2": Model("krea2", "krea/Krea-2-Raw", 3.5, 52, 10),
    "krea2-turbo": Model("krea2", "krea/Krea-2-Turbo", 0, 8, 8, noise=0.7),
    "qwen-image-2.1": Model("qwen-image-2.1", "Qwen/Qwen-Image-2.1", 1, 40, 10),
    "qwen-image-2.1-turbo": Model("qwen-image-2.1", "Qwen/Qwen-Image-2.1-Turbo", 1, 8, 8, noise=0.7),
}
CARTOONS = ("mini", "mini-narrative")
MINIATURES = (*CARTOONS, "mini-photo")


def is_single_file(source: str) -> bool:
    """Formats that cannot be trained count too, so that they are refused by name and not sought on the hub."""
    return source.lower().endswith((".safetensors", ".sft", ".gguf", ".ckpt", ".pt", ".pth", ".bin"))
