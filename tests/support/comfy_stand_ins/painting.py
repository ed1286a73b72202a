"""Stand-ins for the nodes that sample: a model that paints given pictures, and tiny models of other families."""

from itertools import chain, repeat
from pathlib import Path
from types import SimpleNamespace

import comfy.model_patcher
import comfy.sd
import comfy.supported_models
import folder_paths
import torch
from comfy.controlnet import ControlBase
from comfy.ldm.wan.vae import WanVAE
from comfy.patcher_extension import WrappersMP
from comfy.taesd.taesd import TAESD
from torch.nn import functional as F

from . import node

UNET = {
    "image_size": 32,
    "in_channels": 4,
    "out_channels": 4,
    "model_channels": 32,
    "num_res_blocks": [1],
    "channel_mult": [1],
    "transformer_depth": [1],
    "transformer_depth_output": [1, 1],
    "transformer_depth_middle": -1,
    "use_spatial_transformer": True,
    "context_dim": 4096,
    "legacy": False,
}
WAN = {"image_model": "wan2.1", "model_type": "t2v", "dim": 128, "ffn_dim": 128, "num_heads": 1, "num_layers": 1}
FILL = {"image_model": "flux", "guidance_embed": True, "in_channels": 96, "out_channels": 16, "patch_size": 2}
FILL |= {"vec_in_dim": 768, "context_in_dim": 4096, "hidden_size": 128, "mlp_ratio": 1.0, "num_heads": 1, "depth": 1}
FILL |= {"depth_single_blocks": 0, "axes_dim": [16, 56, 56], "theta": 10_000, "qkv_bias": True, "txt_ids_dims": []}
Z_IMAGE = {"image_model": "lumina2", "dim": 384, "n_heads": 3, "n_kv_heads": 3, "n_layers": 1, "n_refiner_layers": 1}
Z_IMAGE |= {"in_channels": 16, "cap_feat_dim": 4096, "axes_dims": [32, 48, 48], "axes_lens": [1536, 512, 512]}
Z_IMAGE |= {"z_image_modulation": True, "time_scale": 1000.0, "pad_tokens_multiple": 32, "qk_norm": True}


def randomised(module):
    generator = torch.Generator().manual_seed(0)
    for weight in module.parameters():
        weight.data = torch.randn(weight.shape, generator=generator) * 0.02
    return module


def patcher(config):
    config.set_inference_dtype(torch.float32, None)
    return comfy.model_patcher.ModelPatcher(randomised(config.get_model({})), *[torch.device("cpu")] * 2)


@node(("MODEL", "VAE"), family="STRING")
def family(family):
    """ComfyUI's own classes with random weights: "sd" has 4-channel latents, and "wan" 5-dimensional ones."""
    if family == "fill":
        return patcher(comfy.supported_models.FluxInpaint(FILL)), None
    if family == "z-image":
        return patcher(comfy.supported_models.ZImage(Z_IMAGE)), None
    if family == "sd":
        vae = randomised(TAESD(latent_channels=4)).state_dict() | {"vae_scale": torch.tensor(0.18)}
        return patcher(comfy.supported_models.SD15(UNET)), comfy.sd.VAE(sd=vae)
    vae = randomised(WanVAE(dim=4, z_dim=16, temperal_downsample=[False, True, True])).state_dict()
    return patcher(comfy.supported_models.WAN21_T2V(WAN)), comfy.sd.VAE(sd=vae)


@node(("MODEL", "VAE"), paintings="*")
def painter(paintings):
    """Each run of the sampler gives the next of these IMAGE batches. Its latents are the pixels."""
    remaining = iter(paintings)

    def paint(_, noise, *arguments, **options):
        return F.interpolate(next(remaining).movedim(3, 1), noise.shape[2:], mode="bilinear")

    model = patcher(comfy.supported_models.SD15(UNET))
    model.add_wrapper(WrappersMP.OUTER_SAMPLE, paint)
    return model, SimpleNamespace(encode=lambda image: image.movedim(3, 1), decode=lambda latent: latent.movedim(1, 3))


@node(("VAE",), vae="VAE", paintings="*")
def showing(vae, paintings):
    """Really decodes, and then shows the next of these IMAGE batches in the result's place, or else the last."""
    remaining = chain(paintings, repeat(paintings[-1]))

    def decode(samples):
        painting = next(remaining)
        return painting.reshape(*vae.decode(samples).shape[:-3], *painting.shape[1:])

    return (SimpleNamespace(encode=vae.encode, decode=decode),)


@node(("MODEL",), model="MODEL", file="STRING")
def spy(model, file):
    """Keeps, in an output file, what each call of the network was given. One named "oom-N" fails from call N on."""
    calls = []

    def note(executor, x, t, c_concat=None, c_crossattn=None, control=None, *arguments, **extras):
        if file.startswith("oom-") and len(calls) >= int(file.split("-")[1]):
            raise torch.OutOfMemoryError
        guidance = float(extras["guidance"][0]) if "guidance" in extras else None
        seen = {"shape": tuple(x.shape), "sigma": float(t[0]), "c_concat": c_concat, "guidance": guidance}
        calls.append(
            seen | {"text": float(c_crossattn[0, -1, 0]), "control": control and control["middle"][0][0, 0, 0, 0]}
        )
        torch.save(calls, Path(folder_paths.get_output_directory(), file))
        return executor(x, t, c_concat, c_crossattn, None, *arguments, **extras)

    model = model.clone()
    model.add_wrapper(WrappersMP.APPLY_MODEL, note)
    return (model,)


class HintAsControl(ControlBase):
    """A ControlNet whose output is its hint."""

    def get_control(self, x_noisy, *_):
        return {"middle": [self.cond_hint_original.to(x_noisy)]}

    def copy(self):
        self.copy_to(copied := HintAsControl())
        return copied


@node(("CONTROL_NET",))
def control_net():
    return (HintAsControl(),)


@node(("*",), segs="*")
def plain_segs(segs):
    """SEGS as values that a test can load."""
    shape, segments = segs
    return ((shape, [each._asdict() | {"cropped_mask": torch.from_numpy(each.cropped_mask)} for each in segments]),)


@node(("*",), detector="*", image="*")
def detailer_detection(detector, image):
    """The calls that FaceDetailer makes, with its defaults."""
    detector.setAux("face")
    return (detector.detect(image, 0.5, 10, 3.0, 10, detailer_hook=None),)


@node(("MODEL", "VAE", "*"), model="MODEL", vae="VAE", run="STRING")
def counting(model, vae, run):
    """Counts the images that go through the network and through the decoder. A new `run` starts again."""
    counts = [0, 0]

    def note(executor, x, *arguments, **extras):
        counts[0] += len(x)
        return executor(x, *arguments, **extras)

    def decode(samples):
        counts[1] += len(samples)
        return vae.decode(samples)

    model = model.clone()
    model.add_wrapper(WrappersMP.APPLY_MODEL, note)
    return model, SimpleNamespace(decode=decode), counts


@node(("*",), counts="*", after="*")
def counts(counts, after):
    return (list(counts),)
