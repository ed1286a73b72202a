"""A stand-in for an OpenAI-compatible endpoint, and a tiny clothing model."""

import json
from contextlib import contextmanager

import torch
from aiohttp import web
from safetensors.torch import save_file

from .quality import serving


def saying(text, finish_reason="stop", **more):
    message = {"role": "assistant", "content": text, **more}
    return web.json_response({"choices": [{"message": message, "finish_reason": finish_reason}]})


@contextmanager
def endpoint(*replies):
    """Yields a URL that gives these texts or responses in turn, and the list of (headers, body) that it was sent."""
    waiting = list(replies)

    async def next_reply(body):
        return waiting.pop(0)

    with answering(next_reply) as served:
        yield served


@contextmanager
def answering(answer):
    """The same, with an async function of the request's body for the replies."""
    received = []

    async def complete(request):
        if not (body := await request.json())["messages"]:
            return web.json_response({"error": "messages is empty"}, status=400)
        received.append((request.headers, body))
        reply = await answer(body)
        return saying(reply) if isinstance(reply, str) else reply

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    with serving(app) as url:
        yield f"{url}/v1", received


def build_siglip(folder, seed=0):
    """fashionSigLIP's architecture and files, with one narrow block. Gives the folder and the model."""
    import open_clip
    import timm

    @timm.models.register_model
    def tiny_siglip(pretrained=False, **options):
        return timm.create_model("vit_base_patch16_siglip_224", **options | {"embed_dim": 24, "depth": 1})

    config = open_clip.get_model_config("ViT-B-16-SigLIP") | {"embed_dim": 24}
    config["vision_cfg"] |= {"timm_model_name": "tiny_siglip"}
    config["text_cfg"] |= {"vocab_size": 8, "width": 24, "layers": 1}
    preprocess = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bicubic", "resize_mode": "squash"}
    torch.manual_seed(seed)
    model = open_clip.CustomTextCLIP(**{name: value for name, value in config.items() if name != "custom_text"})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": preprocess}))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return folder, model.eval()
