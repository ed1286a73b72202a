"""LoRA files through the real ComfyUI's loaders, on models that its server cannot be given.

ComfyUI knows Z-Image only by its full width, and a full-size model of any family would not fit in memory. So this
file also runs as a script inside ComfyUI, which detects each model from a few full-size shapes. It is then either
shrunk and given random weights, or left whole on the meta device.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import torch


def _blocks(**counts):
    return {f"{stack}.{index}.": () for stack, count in counts.items() for index in range(count)}


def _flux(width, text_width, double, single, channels=64):
    sizes = {"img_in.weight": (width, channels), "txt_in.weight": (width, text_width)}
    sign = {"double_blocks.0.img_attn.norm.key_norm.scale": ()}
    return sizes | _blocks(double_blocks=double, single_blocks=single) | sign


def _flux2(*sizes):
    return _flux(*sizes, channels=128) | {"double_stream_modulation_img.lin.weight": ()}


_GUIDED = {"guidance_in.in_layer.weight": ()}
_Z_IMAGE_SIGN = {"noise_refiner.0.attention.k_norm.weight": (), "cap_pad_token": ()}

SHAPES = {
    "FLUX.1": _flux(3072, 4096, 19, 38) | _GUIDED | {"vector_in.in_layer.weight": (3072, 768)},
    "FLUX.2 klein 4B": _flux2(3072, 7680, 5, 20),
    "FLUX.2 klein 9B": _flux2(4096, 12288, 8, 24),
    "FLUX.2 dev": _flux2(6144, 15360, 8, 48) | _GUIDED,
    "Z-Image": {"cap_embedder.1.weight": (3840, 2560)} | _blocks(layers=30) | _Z_IMAGE_SIGN,
    "Krea 2": _blocks(blocks=28)
    | {"first.weight": (6144, 64), "blocks.0.attn.wq.weight": (6144,), "blocks.0.attn.wk.weight": (1536,)}
    | {"txtfusion.projector.weight": (1, 12), "txtfusion.layerwise_blocks.0.prenorm.scale": (2560,)},
}
TINY_KREA2 = {"features": 128, "heads": 1, "kvheads": 1, "layers": 1, "txtlayers": 2, "txtdim": 16}
TINY_KREA2 |= {"txtheads": 1, "txtkvheads": 1}


def in_comfyui(folder, jobs):
    """Each job is a model's name, the settings that shrink it or None, and a loader and a file in the folder or None.

    A shrunk model gives its weights, a whole one the shapes of each patch and of its place, and a refusal its text.
    """
    from .assets import COMFYUI

    torch.save(jobs, folder / "jobs.pt")
    # -P keeps this folder, which has a comfy.py, off the path.
    script = [sys.executable, "-P", __file__, "--cpu", "--base-directory", folder]
    result = subprocess.run(script, cwd=folder, env=os.environ | {"PYTHONPATH": str(COMFYUI)}, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return torch.load(folder / "results.pt")


def _build(name, shrunk):
    from comfy.model_detection import model_config_from_unet
    from comfy.model_patcher import ModelPatcher

    config = model_config_from_unet({key: torch.empty(shape, device="meta") for key, shape in SHAPES[name].items()}, "")
    config.unet_config.update(shrunk or {})
    config.set_inference_dtype(torch.float32, None)
    device = torch.device("cpu" if shrunk else "meta")
    model = config.get_model({}, device=device)
    torch.manual_seed(0)
    for weight in model.diffusion_model.parameters() if shrunk else ():
        weight.data.normal_(mean=weight.ndim == 1, std=weight.shape[-1] ** -0.5)
    return ModelPatcher(model, device, device)


def _weights(model):
    model.patch_model()
    weights = {name: weight.clone() for name, weight in model.model.diffusion_model.state_dict().items()}
    model.unpatch_model()
    return weights


def _patch_shapes(model):
    weights, shapes = model.model.state_dict(), []
    for name, patches in model.patches.items():
        for _, adapter, _, part, _ in patches:
            up, down = adapter.weights[:2]
            place = weights[name].narrow(*part) if part else weights[name]
            shapes.append(((len(up), down.shape[1]), tuple(place.shape)))
    return shapes


def _run_jobs():
    importlib.import_module("comfy.options").enable_args_parsing()
    importlib.import_module("folder_paths").add_model_folder_path("loras", str(Path.cwd()))
    stock = importlib.import_module("nodes").LoraLoaderModelOnly
    sys.modules["pack"] = pack = type(sys)("pack")
    pack.__path__ = [str(Path(__file__).parents[2])]
    ours = importlib.import_module("pack.nodes.lora")
    loaders = {
        None: lambda model, file: model,
        "stock": lambda model, file: stock().load_lora_model_only(model, file, 1.0)[0],
        "ours": lambda model, file: ours.DisCoLoraLoader.execute(model, file, 1.0, 0.0)[0],
    }
    models, results = {}, {}
    for key, (name, shrunk, loader, file) in torch.load("jobs.pt").items():
        if (name, str(shrunk)) not in models:
            models[name, str(shrunk)] = _build(name, shrunk)
        try:
            results[key] = (_weights if shrunk else _patch_shapes)(loaders[loader](models[name, str(shrunk)], file))
        except ours.DiscoError as error:
            results[key] = str(error)
    torch.save(results, "results.pt")


if __name__ == "__main__":
    _run_jobs()
