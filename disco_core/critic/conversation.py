"""The chat that a critic reads: any references, the image, the prompt and a question. It answers with a critique."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor
from transformers import AutoConfig, AutoProcessor

from ..aspects import MOST_CRITIC_REFERENCES, Aspect, Scene
from ..chat import as_text
from ..errors import DiscoError
from ..images import as_pil
from ..quality.inputs import check_inputs

MARGIN_COLOUR = (128, 128, 128)

Inputs = dict[str, Tensor]


class Conversation:
    def __init__(self, base: Path, size: int) -> None:
        self.processor = AutoProcessor.from_pretrained(base, trust_remote_code=False)
        self.tokenizer = self.processor.tokenizer
        self.size = size
        config = AutoConfig.from_pretrained(base, trust_remote_code=False)
        if config.model_type in ("idefics3", "smolvlm"):
            self._use_one_tile(config)
        added = self.tokenizer.added_tokens_decoder
        self.end: int = self.tokenizer.eos_token_id
        self.special = {*self.tokenizer.all_special_ids, *(index for index, token in added.items() if token.special)}
        self._gap = "" if self._chat(1, "?")[-1].isspace() else " "

    def ask(self, aspect: Aspect, question: str, scene: Scene) -> Inputs:
        """A batch of one. Only identity is judged against the references."""
        check_scene(aspect, scene)
        pictures = [*(scene.references if aspect == "identity_consistency" else ()), scene.picture]
        chat = self._chat(len(pictures), f"Prompt: {as_text(scene.prompt.strip(), self.tokenizer)}\n{question}")
        opened = self.tokenizer.bos_token is not None and chat.startswith(self.tokenizer.bos_token)
        squares = [self.square(picture) for picture in pictures]
        return dict(self.processor(text=[chat], images=[squares], add_special_tokens=not opened, return_tensors="pt"))

    def encode(self, reply: str) -> list[int]:
        text = self._gap + as_text(reply.strip(), self.tokenizer) if reply.strip() else ""
        return self.tokenizer.encode(text, add_special_tokens=False)

    def decode(self, reply: Sequence[int]) -> str:
        return self.tokenizer.decode(reply).strip()

    def _chat(self, pictures: int, text: str) -> str:
        content = [*({"type": "image"} for _ in range(pictures)), {"type": "text", "text": text}]
        turn = {"role": "user", "content": content}
        return self.processor.apply_chat_template([turn], add_generation_prompt=True, tokenize=False)

    def square(self, picture: Tensor) -> Image.Image:
        """Margins keep a face's proportions, and give every image the same number of tokens."""
        return ImageOps.pad(as_pil(picture), (self.size,) * 2, color=MARGIN_COLOUR)

    def _use_one_tile(self, config: Any) -> None:
        """SmolVLM would enlarge every image and cut it into 17 tiles."""
        token_side = config.vision_config.patch_size * config.scale_factor
        tokens = max(min(self.size, config.vision_config.image_size) // token_side, 1)
        self.size = tokens * token_side
        self.processor.image_seq_len = tokens**2
        self.processor.image_processor.do_image_splitting = False
        self.processor.image_processor.do_resize = False
        self.processor.image_processor.max_image_size = {"longest_edge": self.size}


def check_scene(aspect: Aspect, scene: Scene) -> None:
    pictures = [scene.picture, *scene.references]
    check_inputs(pictures, [scene.prompt] * len(pictures))
    if aspect == "identity_consistency" and not 0 < len(scene.references) <= MOST_CRITIC_REFERENCES:
        raise DiscoError(
            f"Identity is judged against 1 to {MOST_CRITIC_REFERENCES} reference pictures, and a scene has "
            f"{len(scene.references)}."
        )


def stacked(rows: Sequence[Inputs]) -> Inputs:
    """Questions of equal length, as one batch."""
    return {name: torch.cat([row[name] for row in rows]) for name in rows[0]}


def answered(inputs: Inputs, replies: Tensor) -> Inputs:
    """The questions followed by the tokens [rows, n]. Padding on the right needs no mask, as attention is causal."""
    tails = {"input_ids": replies, "attention_mask": torch.ones_like(replies)}
    tails |= {name: torch.zeros_like(replies) for name in inputs if name.endswith("token_type_ids")}
    return inputs | {name: torch.cat([inputs[name], tail.to(inputs[name])], dim=1) for name, tail in tails.items()}


def placed(inputs: Inputs, model: Any) -> Inputs:
    """On the model's device, and in its precision."""
    return {
        name: value.to(model.device, model.dtype if value.is_floating_point() else value.dtype)
        for name, value in inputs.items()
    }
