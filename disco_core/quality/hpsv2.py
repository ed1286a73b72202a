"""HPSv2.1: a fine-tuned CLIP ViT-H-14. The score is the cosine of image and prompt, times 100."""

import html
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoTokenizer, CLIPConfig, CLIPModel

from ..errors import DiscoError
from .models import MODELS
from .network import QualityNetwork, normalise
from .weights import check_layout, fill, reading

# OpenCLIP's names, and transformers' for the same tensors.
PREFIXES = {
    "visual.transformer.resblocks.": "vision_model.encoder.layers.",
    "visual.class_embedding": "vision_model.embeddings.class_embedding",
    "visual.positional_embedding": "vision_model.embeddings.position_embedding.weight",
    "visual.conv1.": "vision_model.embeddings.patch_embedding.",
    "visual.ln_pre.": "vision_model.pre_layrnorm.",
    "visual.ln_post.": "vision_model.post_layernorm.",
    "visual.proj": "visual_projection.weight",
    "transformer.resblocks.": "text_model.encoder.layers.",
    "token_embedding.": "text_model.embeddings.token_embedding.",
    "positional_embedding": "text_model.embeddings.position_embedding.weight",
    "ln_final.": "text_model.final_layer_norm.",
    "text_projection": "text_projection.weight",
}
LAYER_PARTS = {
    ".ln_1.": ".layer_norm1.",
    ".ln_2.": ".layer_norm2.",
    ".attn.": ".self_attn.",
    ".c_fc.": ".fc1.",
    ".c_proj.": ".fc2.",
}


class HPSv2(QualityNetwork):
    name = "hpsv2.1"
    reward_scale = MODELS[name].reward_scale
    batch_size = 32
    tokenizer: Any

    def __init__(self, config: CLIPConfig) -> None:
        super().__init__()
        self.clip = CLIPModel(config)
        for embeddings in (self.clip.text_model.embeddings, self.clip.vision_model.embeddings):
            # No checkpoint fills these, so they must not stay on the meta device.
            embeddings.position_ids = torch.arange(embeddings.position_ids.shape[1], device="cpu")[None]

    def score(self, pictures: list[torch.Tensor], prompts: list[str]) -> torch.Tensor:
        device, side = self.weights_device(), self.clip.config.vision_config.image_size
        pixels = torch.stack([letterbox(picture.to(device), side) for picture in pictures])
        distinct = list(dict.fromkeys(prompts))
        with torch.autocast("cuda", torch.float16, enabled=device.type == "cuda"):  # as the makers do
            seen = self.clip.visual_projection(self.clip.vision_model(pixels).pooler_output)
            read = self._read(distinct)[[distinct.index(prompt) for prompt in prompts]]
        return 100 * nn.functional.cosine_similarity(seen.float(), read.float())

    def _read(self, prompts: list[str]) -> torch.Tensor:
        """The text tower is causal, so padding to the longest prompt gives what padding to 77 tokens does."""
        tokens = [torch.tensor(self.tokenize(prompt)) for prompt in prompts]
        padded = nn.utils.rnn.pad_sequence(tokens, batch_first=True).to(self.weights_device())
        states = self.clip.text_model(padded).last_hidden_state
        return self.clip.text_projection(states[range(len(tokens)), [len(each) - 1 for each in tokens]])

    def tokenize(self, prompt: str) -> list[int]:
        """OpenCLIP's cleaning and truncation. Whatever looks like a special token stays text."""
        text = html.unescape(html.unescape(_ftfy().fix_text(prompt))).lower()
        words = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        room = self.clip.config.text_config.max_position_embeddings - 2
        return [self.tokenizer.bos_token_id, *words[:room], self.tokenizer.eos_token_id]


def letterbox(picture: torch.Tensor, side: int) -> torch.Tensor:
    """Fit a whole [H,W,3] uint8 image into a black square, as normalised [3, side, side]."""
    scale = side / max(picture.shape[:2])
    height, width = (max(1, round(length * scale)) for length in picture.shape[:2])
    pixels = picture.permute(2, 0, 1)[None] / 255
    resized = nn.functional.interpolate(pixels, (height, width), mode="bicubic", antialias=True)[0]
    top, left = (side - height) // 2, (side - width) // 2
    square = nn.functional.pad(resized, (left, side - width - left, top, side - height - top))
    return normalise(square.permute(1, 2, 0)).permute(2, 0, 1)


def from_open_clip(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The same tensors, or views of them, under the names of transformers' CLIPModel."""
    renamed = {}
    for key, tensor in tensors.items():
        name = next((new + key.removeprefix(old) for old, new in PREFIXES.items() if key.startswith(old)), key)
        for old, new in LAYER_PARTS.items():
            name = name.replace(old, new)
        if ".in_proj_" in name:
            for part, third in zip("qkv", tensor.tensor_split(3), strict=True):
                renamed[name.replace(".in_proj_", f".{part}_proj.")] = third
        else:
            renamed[name] = tensor.T if name.endswith("_projection.weight") else tensor
    return renamed


def load_hpsv2(checkpoint: Path, device: torch.device) -> HPSv2:
    _ftfy()
    folder = checkpoint.parent
    with reading(folder / "config.json"), torch.device("meta"):
        network = HPSv2(CLIPConfig.from_pretrained(folder, attn_implementation="sdpa"))
    with reading(f"the tokenizer files in {folder}"):
        network.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    with reading(checkpoint):
        tensors = from_open_clip(torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["state_dict"])
    check_layout(network.clip, tensors, checkpoint)

    fill(network.clip, tensors)
    for layer in network.float().modules():
        if isinstance(layer, nn.Linear) and device.type == "cuda":
            layer.half()  # autocast would round them so for every pass, so no score changes
    return network.eval().to(device)


def _ftfy() -> Any:
    try:
        import ftfy
    except ImportError as error:
        raise DiscoError("HPSv2.1 cleans prompts with ftfy, as its makers do. Run: pip install ftfy") from error
    return ftfy
