"""The critic itself: any of transformers' image-text-to-text models, with an adapter."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText, GenerationConfig

from ..aspects import ASPECTS, Aspect, Review, Scene
from ..chat import loading_vlm
from ..errors import DiscoError
from .adapter import Adapter
from .conversation import Conversation, Inputs, answered, check_scene, placed, stacked
from .faces import FaceFeatures
from .folder import Card

# A GPU writes four critiques about as fast as one, and four is the size of an ADPO group.
ROWS_PER_PASS = {"cuda": 4}


class Critic(nn.Module):
    """An AspectScorer. It has no `device` attribute, because ComfyUI sets one of its own."""

    def __init__(self, card: Card, base: Path, name: str = "untrained", detector: Path | None = None) -> None:
        """A card with a `face_size` needs the file of its `detector`."""
        super().__init__()
        self.card, self.id = card, name
        self.conversation = load_conversation(card.base, base, card.size)
        with loading_vlm(card.base):
            self.model = AutoModelForImageTextToText.from_pretrained(
                base, trust_remote_code=False, dtype=getattr(torch, card.precision)
            )
        self.model.requires_grad_(False)
        end = self.conversation.end
        # The base's own settings may sample, or penalise repeats. The one token more is the end.
        self.model.generation_config = GenerationConfig(
            max_new_tokens=card.critique_tokens + 1,
            suppress_tokens=sorted(self.conversation.special - {end}),
            eos_token_id=end,
            pad_token_id=end,
        )
        width = self.model.get_output_embeddings().in_features
        self.adapter = Adapter(self.decoder(), width, card.rank, compares_faces=bool(card.face_size))
        self.face_features = None
        if card.face_size and detector:
            self.face_features = FaceFeatures(self.model, load_conversation(card.base, base, card.face_size), detector)
        self.eval()

    def forward(self, scenes: Sequence[Scene]) -> np.ndarray:
        for aspect in ASPECTS:
            self.check(aspect, scenes)
        return np.array([[review.score for review in self.review(aspect, scenes)] for aspect in ASPECTS]).T

    def decoder(self) -> Any:
        """The language model, which owns the embeddings. `get_decoder` gives another module in transformers 4."""
        embeddings = self.model.get_input_embeddings()
        return next(module for module in self.model.modules() if embeddings in module.children())

    def check(self, aspect: Aspect, scenes: Sequence[Scene]) -> None:
        if aspect not in self.card.questions:
            raise DiscoError(f"This critic cannot judge {aspect}: it learnt only {', '.join(self.card.questions)}.")
        for scene in scenes:
            check_scene(aspect, scene)

    def review(self, aspect: Aspect, scenes: Sequence[Scene]) -> list[Review]:
        """Write each scene's critique, and score with that in context.

        Rounding depends on a pass's shape, and can change a word and so the score. Therefore a pass always has the
        same number of rows, all of one length, and a scene's review does not depend on its company.
        """
        self.check(aspect, scenes)
        rows = ROWS_PER_PASS.get(self.adapter.head.device.type, 1)
        alike = defaultdict(list)
        for index, scene in enumerate(scenes):
            alike[scene.prompt, len(scene.references)].append(index)
        reviews: dict[int, Review] = {}
        for group in alike.values():
            for first in range(0, len(group), rows):
                batch = group[first : first + rows]
                asked = [self.conversation.ask(aspect, self.card.questions[aspect], scenes[index]) for index in batch]
                compared = [self.compare(aspect, scenes[index]) for index in batch]
                written = self._write(aspect, stacked((asked * rows)[:rows]), torch.tensor((compared * rows)[:rows]))
                reviews.update(zip(batch, written, strict=False))
        return [reviews[index] for index in range(len(scenes))]

    def compare(self, aspect: Aspect, scene: Scene) -> float:
        """Return the part of the score that comes from comparing faces."""
        comparison = self.adapter.comparison
        if aspect != "identity_consistency" or not (comparison and self.face_features and comparison.weights.any()):
            return 0.0
        with torch.autocast("cpu", enabled=False):
            return comparison(*self.face_features(scene))

    def follow(self, inputs: Inputs, replies: Tensor, compared: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and states [rows, n + 1, ...] from the question's last token through the given replies."""
        with self._last_states(replies.shape[1] + 1, compared) as states:
            logits = self.model(**placed(answered(inputs, replies), self.model), use_cache=False).logits
        return logits, states[0]

    @torch.inference_mode()
    def _write(self, aspect: Aspect, inputs: Inputs, compared: Tensor) -> list[Review]:
        # A caller's autocast would change the scores.
        with torch.autocast(self.adapter.head.device.type, enabled=False), self._last_states(1, compared) as states:
            replies = self.model.generate(**placed(inputs, self.model))[:, inputs["input_ids"].shape[1] : -1]
            lengths = (replies != self.conversation.end).sum(dim=1)
            scores = self.adapter.read(aspect, torch.cat(states, dim=1), lengths, compared).mean(dim=1)
        if not scores.isfinite().all():
            raise DiscoError(f"The critic gave a score of NaN or infinity for {aspect}. Its weights may be damaged.")
        return [
            Review(self.conversation.decode(reply[:length]), score)
            for reply, length, score in zip(replies.tolist(), lengths.tolist(), scores.tolist(), strict=True)
        ]

    @contextmanager
    def _last_states(self, tokens: int, compared: Tensor) -> Iterator[list[Tensor]]:
        """Collect the final states of each pass's last tokens. Only those go on to become vocabulary logits."""
        states: list[Tensor] = []

        def keep(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            states.append(inputs[0][:, -tokens:].contiguous())  # or matmul copies the vocabulary for each row
            return self.adapter.steer(states[-1], compared)

        with self.model.get_output_embeddings().register_forward_pre_hook(keep):
            yield states


def load_conversation(name: str, base: Path, size: int) -> Conversation:
    with loading_vlm(name):
        return Conversation(base, size)
