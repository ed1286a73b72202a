"""The chat that HPSv3 reads: an opening, the image, and the rubric around the prompt, up to the reward token."""

import json
from pathlib import Path

from transformers import AutoTokenizer

from .rubric import PROMPT_SLOT, REWARD_TOKEN

PICTURE_TOKEN = "<|image_pad|>"


class Conversation:
    def __init__(self, folder: Path, rubric: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self.tokenizer.add_tokens([REWARD_TOKEN], special_tokens=True)
        self.reward_id = self.tokenizer.convert_tokens_to_ids(REWARD_TOKEN)
        # The score is read at the reward token, which cannot see what follows it.
        self.rubric = rubric.partition(REWARD_TOKEN)[0]

        template = json.loads((folder / "chat_template.json").read_bytes())["chat_template"]
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": REWARD_TOKEN}]}
        chat = self.tokenizer.apply_chat_template([turn], chat_template=template, tokenize=False)
        self.before_picture, self._after_picture = (
            self.tokenizer.encode(text, add_special_tokens=False)
            for text in chat.partition(REWARD_TOKEN)[0].split(PICTURE_TOKEN)
        )

    def after_picture(self, prompt: str) -> list[int]:
        """Whatever looks like a special token in the prompt stays text."""
        text = self.rubric.replace(PROMPT_SLOT, prompt)
        tokens = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        return [*self._after_picture, *tokens, self.reward_id]
