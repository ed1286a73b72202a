"""Which prompts an epoch trains on: small groups first, then all prompts equally (DisCo, arXiv:2510.01399)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from training.config.schema import PromptConfig
from training.prompts import Prompt

LEAST_SIMPLE_SHARE = 0.15  # larger groups count as simple too, until the first epochs have this share of the prompts


class Curriculum:
    def __init__(self, prompts: Sequence[Prompt], config: PromptConfig) -> None:
        self.config = config
        self.by_people: dict[int, list[Prompt]] = defaultdict(list)
        for prompt in prompts:
            self.by_people[prompt.people].append(prompt)
        self.head_counts, sizes = np.unique([prompt.people for prompt in prompts], return_counts=True)
        self.shares = sizes / len(prompts)

    def chances(self, epoch: int) -> np.ndarray:
        """Return the chance of each head count, `epoch` epochs into the run."""
        length = self.config.curriculum_epochs
        blend = (epoch / length) ** self.config.curriculum_exponent if epoch < length else 1
        enough = self.head_counts[self.shares.cumsum().searchsorted(LEAST_SIMPLE_SHARE)]
        simple = self.shares * (self.head_counts <= max(self.config.simple_people, enough))
        return blend * self.shares + (1 - blend) * simple / simple.sum()

    def draw(self, epoch: int, rng: np.random.Generator) -> Prompt:
        prompts = self.by_people[int(rng.choice(self.head_counts, p=self.chances(epoch)))]
        return prompts[rng.integers(len(prompts))]
