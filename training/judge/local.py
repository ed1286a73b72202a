"""A judge that transformers runs in this process."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from PIL.Image import Image

from disco_core.chat import MODEL_FILES, as_text, loading_vlm
from disco_core.devices import choose_device
from disco_core.fingerprints import model_id
from disco_core.hub import model_folder
from training.config.schema import JudgeConfig


class LocalJudge:
    """The model loads at the first question, which on a rerun never comes."""

    def __init__(self, config: JudgeConfig, device: str) -> None:
        self.config, self.device = config, choose_device(device)
        self.folder = model_folder(str(config.model), MODEL_FILES)
        self.id = model_id(str(config.model), self.folder)
        self.runtime = {"device": self.device.type, "reply_tokens": str(config.reply_tokens)}

    def __call__(self, pictures: Sequence[Image], question: str) -> str | None:
        processor, model = self._loaded
        question = as_text(question, processor.tokenizer)
        content = [*({"type": "image", "image": picture} for picture in pictures), {"type": "text", "text": question}]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self.device, model.dtype)
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=self.config.reply_tokens + 1)
        reply = tokens[0, inputs["input_ids"].shape[1] :]
        return processor.decode(reply, skip_special_tokens=True) if len(reply) <= self.config.reply_tokens else None

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        precision = torch.bfloat16 if self.device.type == "cuda" else torch.float32
        with loading_vlm(str(self.config.model)):
            processor = AutoProcessor.from_pretrained(self.folder, trust_remote_code=False)
            model = AutoModelForImageTextToText.from_pretrained(self.folder, trust_remote_code=False, dtype=precision)
        return processor, model.to(self.device)
