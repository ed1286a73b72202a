"""A vision-language model that answers questions about images, here or behind an OpenAI-compatible endpoint."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from training.config.schema import JudgeConfig

from .replies import read_choice

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["Judge", "load_judge", "read_choice"]

MOST_AT_ONCE = 256  # requests to an endpoint


class Judge(Protocol):
    id: str  # answers compare only when this is equal
    runtime: dict[str, str]  # what else could change an answer

    def __call__(self, pictures: "Sequence[Image]", question: str, /) -> str | None:
        """The reply, or None if it was refused, cut short or malformed. A judge that cannot be asked raises."""


def load_judge(config: JudgeConfig, device: str = "auto") -> Judge:
    if config.url:
        from .endpoint import EndpointJudge

        return EndpointJudge(config)
    from .local import LocalJudge

    return LocalJudge(config, device)
