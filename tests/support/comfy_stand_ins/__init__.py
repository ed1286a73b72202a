"""A node pack for tests only, imported by ComfyUI: stand-ins for large models, and ways in and out of a graph."""

import copy
import sys
import time
import uuid
import zlib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import comfy.model_management
import comfy.sd
import folder_paths
import torch
from comfy.taesd.taesd import TAESD
from safetensors.torch import load_file
from server import PromptServer

import nodes

NODE_CLASS_MAPPINGS = {}


async def note_modules(_):
    Path(folder_paths.base_path, "modules_at_start.txt").write_text(" ".join(sys.modules), encoding="utf-8")


PromptServer.instance.app.on_startup.append(note_modules)


def node(returns=(), flags=None, **inputs):
    """Register a function as the node StandInItsName."""

    def register(function):
        name = "StandIn" + function.__name__.title().replace("_", "")
        members = {
            "INPUT_TYPES": staticmethod(lambda: {"required": {key: (kind, {}) for key, kind in inputs.items()}}),
            "RETURN_TYPES": returns,
            "FUNCTION": "run",
            "run": staticmethod(function),
        }
        NODE_CLASS_MAPPINGS[name] = type(name, (), members | (flags or {}))
        return function

    return register


@node(("*",), {"OUTPUT_IS_LIST": (True,)}, file="STRING")
def values(file):
    return (list(torch.load(Path(folder_paths.get_input_directory(), file))),)


@node((), {"INPUT_IS_LIST": True, "OUTPUT_NODE": True}, value="*", file="STRING")
def record(value, file):
    torch.save(value, Path(folder_paths.get_output_directory(), file[0]))
    return ()


@node((), {"INPUT_IS_LIST": True, "OUTPUT_NODE": True}, value="*")
def discard(value):
    """Makes the nodes before it run."""
    return ()


@node(("*",), value="*")
def same(value):
    return (value,)


@node(("*",), value="*", file="STRING")
def gate(value, file):
    """Passes the value on once this input file exists. With no name, it raises."""
    if not file:
        raise RuntimeError("The gate is shut.")
    while not Path(folder_paths.get_input_directory(), file).exists():
        time.sleep(0.02)
    return (value,)


@node(("*",), vram_state="STRING", directml="BOOLEAN", vram="INT")
def quality_model_on_gpu(vram_state, directml, vram):
    """Where HPS would run, and what the user is told, in a ComfyUI that has such a GPU."""
    (quality,) = (module for name, module in sys.modules.copy().items() if name.endswith(".nodes.quality"))
    gpu = {
        "get_torch_device": lambda: torch.device("cuda", 0),
        "get_total_memory": lambda _: vram * 2**20,
        "vram_state": comfy.model_management.VRAMState[vram_state],
        "directml_enabled": directml,
    }
    with patch.multiple(comfy.model_management, **gpu), patch.object(PromptServer.instance, "send_sync") as send:
        device = quality.QualityModel("hpsv2.1").hosted.patcher.load_device
    return ((device.type, " ".join(call.args[1]["text"] for call in send.call_args_list)),)


@node(("*",), pack="STRING", device="STRING", obstacle="STRING")
def face_model_on_gpu(pack, device, obstacle):
    """The order in which a face model asks for room and opens its networks, in a ComfyUI that has a GPU."""
    (face_model,) = (module for name, module in sys.modules.copy().items() if name.endswith(".nodes.face_model"))
    steps, analyser = [], face_model.Analyser
    with (
        patch.object(face_model, "device_for", lambda _: (torch.device("cpu" if obstacle else "cuda:0"), obstacle)),
        patch.object(face_model, "Analyser", lambda *given: steps.append("open") or analyser(*given[:2], "cpu")),
        patch.object(comfy.model_management, "free_memory", lambda *_: steps.append("make room")),
    ):
        face_model.DisCoFaceModelLoader.execute(pack, "torch", device)
    return (steps,)


@node(("*",), after="*")
def host_state(after):
    """What is loaded once `after` has arrived. A new value makes ComfyUI look again."""
    loaded = [type(patcher.model).__name__ for patcher in comfy.model_management.loaded_models()]
    return ({"loaded_models": loaded},)


@node(("*",), face_model="*", after="*")
def face_model_state(face_model, after):
    """A name for the ONNX sessions that are open once `after` has arrived, or None."""
    opened = face_model.analyser._opened
    if opened is not None and not hasattr(opened, "serial"):
        vars(opened)["serial"] = uuid.uuid4().hex
    return (opened and opened.serial,)


@node(("DISCO_FACES",), faces="DISCO_FACES", times="INT")
def repeated_faces(faces, times):
    """A large batch, without the time that measuring it would take."""
    return (type(faces)(faces.images.repeat(times, 1, 1, 1), faces.faces * times),)


class HashingClip:
    """Gives each prompt its own random conditioning, of FLUX's widths."""

    def tokenize(self, text):
        return text

    def encode_from_tokens_scheduled(self, text):
        generator = torch.Generator().manual_seed(zlib.crc32(text.encode()))
        pooled = torch.randn(1, 768, generator=generator)
        return [[torch.randn(1, 8, 4096, generator=generator), {"pooled_output": pooled}]]


@node(("CLIP",))
def clip():
    return (HashingClip(),)


@node(("MODEL", "CLIP"), model="MODEL", texts="*")
def mini_photo(model, texts):
    """The photoreal miniature's text encoder, which reads "3 people" and takes anything else for one person.

    ComfyUI pads FLUX.2's text to 512 tokens, so the model is made to drop the padding.
    """

    def without_padding(apply, call):
        text = call["c"]["c_crossattn"][:, -texts.shape[1] :]
        return apply(call["input"], call["timestep"], **call["c"] | {"c_crossattn": text})

    def encode(text):
        return [[texts[int(text[0]) if text[1:].startswith(" people") else 1][None], {}]]

    model = model.clone()
    model.set_model_unet_function_wrapper(without_padding)
    return model, SimpleNamespace(tokenize=str, encode_from_tokens_scheduled=encode)


def load_checkpoint(loader, ckpt_name, stock=nodes.CheckpointLoaderSimple.load_checkpoint):
    """Let Load Checkpoint load the photoreal miniature, whose "checkpoint" holds only its text tokens."""
    if ckpt_name != "mini-photo.safetensors":
        return stock(loader, ckpt_name)
    (model,), (decoder,) = nodes.UNETLoader().load_unet(ckpt_name, "default"), nodes.VAELoader().load_vae("taef2")
    return *mini_photo(model, load_file(folder_paths.get_full_path("checkpoints", ckpt_name))["texts"]), decoder


nodes.CheckpointLoaderSimple.load_checkpoint = load_checkpoint


@node(("VAE",))
def vae():
    generator = torch.Generator().manual_seed(0)
    weights = {
        name: torch.randn(empty.shape, generator=generator) * (empty[0].numel() ** -0.5 if empty.ndim > 1 else 0.1)
        for name, empty in TAESD(latent_channels=16).state_dict().items()
    }
    return (comfy.sd.VAE(sd=weights | {"vae_scale": torch.tensor(0.3611), "vae_shift": torch.tensor(0.1159)}),)


@node(("VAE",), vae="VAE", image="IMAGE")
def fixed_picture_vae(vae, image):
    """Decodes every latent to this picture, at the latent's size, so that random weights seem to draw faces."""

    def decode(samples):
        size = [8 * side for side in samples.shape[2:]]
        return torch.nn.functional.interpolate(image.movedim(3, 1), size).movedim(1, 3).repeat(len(samples), 1, 1, 1)

    fixed = copy.copy(vae)
    fixed.decode = decode
    return (fixed,)


@node(("*",), model="MODEL", inputs="*")
def velocity(model, inputs):
    """One call of the network, with its patches applied as they are for sampling."""
    comfy.model_management.load_models_gpu([model], force_full_load=True)
    return (model.model.diffusion_model(**inputs),)


@node(("MODEL",), unet_name="STRING")
def gguf_loader(unet_name):
    """Like ComfyUI-GGUF's models, it takes ordinary patches, but its state dict holds shapeless placeholders."""

    def hide_shapes(module, state, prefix, metadata):
        state.update({name: torch.empty(weight.numel(), device="meta") for name, weight in state.items()})

    model = comfy.sd.load_diffusion_model(folder_paths.get_full_path("diffusion_models", unet_name))
    model.model.diffusion_model.register_state_dict_post_hook(hide_shapes)
    return (model,)


class NunchakuFluxTransformer2dModel(torch.nn.Module):
    pass


@node(("MODEL",), unet_name="STRING")
def nunchaku_loader(unet_name):
    """Has the structure of ComfyUI-nunchaku's models: a wrapper around its own transformer, as diffusion_model."""
    model = comfy.sd.load_diffusion_model(folder_paths.get_full_path("diffusion_models", unet_name))
    model.model.diffusion_model = torch.nn.ModuleDict({"model": NunchakuFluxTransformer2dModel()})
    return (model,)


from . import painting  # noqa: E402, F401  (registers its nodes)
