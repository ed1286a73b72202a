"""The photoreal miniature, in the trainer and in a real ComfyUI."""

import re
from functools import cache

import pytest
import torch
from safetensors.torch import load_file, save_file

from training.mini.photo.model import BASE_WEIGHTS, embed_head_counts

from .assets import FACE_PACK, TAEF2

needs_taef2 = pytest.mark.skipif(not TAEF2.exists(), reason="needs TAEF2, to decode the miniature's pictures")
PHOTO = f"mini-photo --model.vae {TAEF2} --faces.pack {FACE_PACK}"
STEPS = 10
NAME = "mini-photo.safetensors"

# From diffusers' names to those of FLUX.2's makers, which ComfyUI reads. Each rule sees the result of those above.
_RENAMES = {
    r"^x_embedder": "img_in",
    r"^context_embedder": "txt_in",
    r"^time_guidance_embed.*linear_1": "time_in.in_layer",
    r"^time_guidance_embed.*linear_2": "time_in.out_layer",
    r"^proj_out": "final_layer.linear",
    r"^norm_out.linear": "final_layer.adaLN_modulation.1",
    r"(modulation\w*).linear": r"\1.lin",
    r"^single_transformer_blocks(.\d+).attn": r"single_blocks\1",
    r"^transformer_blocks": "double_blocks",
    r"to_qkv_mlp_proj": "linear1",
    r"attn.to_out.0": "img_attn.proj",
    r"attn.to_add_out": "txt_attn.proj",
    r"to_out": "linear2",
    r"attn.to_[qkv]": "img_attn.qkv",
    r"attn.add_[qkv]_proj": "txt_attn.qkv",
    r"attn.norm_added_": "txt_attn.norm_",
    r"\.attn": ".img_attn",
    r"norm_q.weight": "norm.query_norm.scale",
    r"norm_k.weight": "norm.key_norm.scale",
    r"ff_context.linear": "txt_mlp.linear",
    r"ff.linear": "img_mlp.linear",
    r"linear_in": "0",
    r"linear_out": "2",
}


def in_makers_layout(weights):
    parts = {}
    for name in sorted(weights, key=lambda name: "qkv".find(re.sub(r".*_([qkv])[._].*", r"\1", name))):
        renamed = name
        for pattern, replacement in _RENAMES.items():
            renamed = re.sub(pattern, replacement, renamed)
        parts.setdefault(renamed, []).append(weights[name])
    parts["final_layer.adaLN_modulation.1.weight"] = weights["norm_out.linear.weight"].chunk(2)[::-1]  # shift first
    return {name: torch.cat(each) for name, each in parts.items()}


@cache
def install_miniature(host, taef2=TAEF2):
    """For the stock loaders of a model and a VAE, and for Load Checkpoint."""
    (checkpoints := host.base / "models" / "checkpoints").mkdir(exist_ok=True)
    save_file({"texts": embed_head_counts(range(6)).contiguous()}, checkpoints / NAME)
    (folder := host.base / "models" / "vae_approx").mkdir(exist_ok=True)
    for file in taef2.glob("taef2_*.pth"):
        (folder / file.name).symlink_to(file)
    save_file(in_makers_layout(load_file(BASE_WEIGHTS)), host.base / "models" / "diffusion_models" / NAME)
    return NAME


def photo_models(host, graph):
    """The model, vae and clip wires. The stock loaders read the first two."""
    unet = graph.add("UNETLoader", unet_name=install_miniature(host), weight_dtype="default").out()
    made = graph.add("StandInMiniPhoto", model=unet, texts=host.send(graph, embed_head_counts(range(6))))
    return {"model": made.out(0), "vae": graph.add("VAELoader", vae_name="taef2").out(), "clip": made.out(1)}


def ksampler_inputs(graph, models, people, seed, batch=1):
    text = graph.add("CLIPTextEncode", clip=models["clip"], text=f"{people} people").out()
    latent = graph.add("EmptyFlux2LatentImage", width=192, height=80, batch_size=batch).out()
    wires = {"model": models["model"], "positive": text, "negative": text, "latent_image": latent}
    return wires | {"seed": seed, "steps": STEPS, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}


def ksampler_images(graph, models, people, seed, batch=1):
    sampled = graph.add("KSampler", **ksampler_inputs(graph, models, people, seed, batch))
    return graph.add("VAEDecode", samples=sampled.out(), vae=models["vae"]).out()


def custom_sampler_images(graph, models, people, seed):
    """The graph of ComfyUI's FLUX.2 templates, whose schedule is the trainer's."""
    plain = ksampler_inputs(graph, models, people, seed)
    sampled = graph.add(
        "SamplerCustomAdvanced",
        noise=graph.add("RandomNoise", noise_seed=seed).out(),
        guider=graph.add("BasicGuider", model=models["model"], conditioning=plain["positive"]).out(),
        sampler=graph.add("KSamplerSelect", sampler_name="euler").out(),
        sigmas=graph.add("Flux2Scheduler", steps=STEPS, width=192, height=80).out(),
        latent_image=plain["latent_image"],
    )
    return graph.add("VAEDecode", samples=sampled.out(), vae=models["vae"]).out()
