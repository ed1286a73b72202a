"""What the judge, the critic and the text encoders share: they are chat models that read a user's text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .errors import DiscoError

MODEL_FILES = ("*.json", "*.jinja", "*.model", "*.txt", "*.safetensors")


def as_text(text: str, tokenizer: Any) -> str:
    """With a space in each of the tokenizer's own tokens, so that none can pose as an image or a turn."""
    tokens = sorted(token for token in {*tokenizer.get_added_vocab(), *tokenizer.all_special_tokens} if token.strip())
    return re.sub("|".join(map(re.escape, tokens)), lambda token: f"{token[0][0]} {token[0][1:]}", text)


@contextmanager
def loading_vlm(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, AttributeError) as error:  # a text-only model's processor has no tokenizer
        raise DiscoError(f"Cannot load {name} as a vision-language model: {error}") from error
