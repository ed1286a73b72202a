"""HPSv3: Qwen2-VL reads an image, a rubric and the prompt, and a small head turns one hidden state into a score."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn
from transformers import PreTrainedModel, Qwen2Config, Qwen2Model
from transformers.models.qwen2_vl.configuration_qwen2_vl import Qwen2VLVisionConfig
from transformers.models.qwen2_vl.modeling_qwen2_vl import Qwen2VisionTransformerPretrainedModel

from . import qwen
from .conversation import Conversation
from .int8 import quantise
from .models import MODELS
from .network import QualityNetwork
from .rubric import read_rubric
from .weights import check_complete, check_layout, fill, reading

UNUSED_WEIGHT = "lm_head.weight"  # a gigabyte that only writes text
DECODER_SETTINGS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "rms_norm_eps",
)


class HPSv3(QualityNetwork):
    """Its parts carry the makers' names, so their checkpoint loads as it is on any version of transformers."""

    name = "hpsv3"
    reward_scale = MODELS[name].reward_scale
    batch_size = 8
    conversation: Conversation

    def __init__(self, config: dict[str, Any], vocabulary: int) -> None:
        super().__init__()
        vision = Qwen2VLVisionConfig(**config["vision_config"], attn_implementation="sdpa")
        settings = {key: config[key] for key in DECODER_SETTINGS}
        decoder = Qwen2Config(**settings, vocab_size=vocabulary, sliding_window=None, attn_implementation="sdpa")
        self.theta = config["rope_theta"]
        self.visual = _without_buffers(Qwen2VisionTransformerPretrainedModel(vision))
        self.model = _without_buffers(Qwen2Model(decoder))
        self.rm_head = nn.Sequential(
            nn.Linear(config["hidden_size"], 1024),
            nn.ReLU(),
            nn.Identity(),  # dropout, in training
            nn.Linear(1024, 16),
            nn.ReLU(),
            nn.Linear(16, 2),  # the score μ, and log σ
        )

    def score(self, pictures: list[torch.Tensor], prompts: list[str]) -> torch.Tensor:
        resized = [qwen.resize(picture) for picture in pictures]
        opening = self._embed(self.conversation.before_picture)
        endings = {prompt: self._embed(self.conversation.after_picture(prompt)) for prompt in set(prompts)}
        seen = qwen.embed_pictures(self.visual, resized)
        chats = [torch.cat([opening, picture, endings[prompt]]) for picture, prompt in zip(seen, prompts, strict=True)]
        return self.rm_head(qwen.last_states(self.model, chats, self.theta).float())[:, 0]

    def quantise(self, device: torch.device) -> None:
        """Fit a GPU of 12 GB. The decoder holds four fifths of the weights, so the rest keep their precision."""
        quantise(self.model.layers, device)
        self.batch_size = 4

    def _embed(self, tokens: list[int]) -> torch.Tensor:
        return self.model.embed_tokens(torch.tensor(tokens, device=self.weights_device()))


def _without_buffers(tower: PreTrainedModel) -> PreTrainedModel:
    """Drop the stock rotary tables, which a checkpoint does not fill and `qwen` does not use."""
    for name, child in list(tower.named_children()):
        if list(child.buffers()):
            delattr(tower, name)
    return tower


def load_hpsv3(checkpoint: Path, device: torch.device, quantised: bool) -> HPSv3:
    folder = checkpoint.parent
    rubric = read_rubric(folder)
    with reading(f"the tokenizer files and chat_template.json in {folder}"):
        conversation = Conversation(folder, rubric)
    with reading(folder / "config.json"), torch.device("meta"):
        network = HPSv3(json.loads((folder / "config.json").read_bytes()), len(conversation.tokenizer))
    with reading(checkpoint):
        tensors = load_file(checkpoint)  # mapped, not read: each tensor goes from the disk straight to its device
        check_complete(checkpoint)
    tensors.pop(UNUSED_WEIGHT, None)
    check_layout(network, tensors, checkpoint)

    fill(network, tensors)
    network.conversation = conversation
    network.rm_head.float()
    if quantised:
        network.quantise(device)
    return network.to(device)
