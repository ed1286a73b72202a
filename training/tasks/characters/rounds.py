"""Pairs of the model's own images. They come from the starting model, and then in rounds from the LoRA so far.

As in iterative DPO, each round's reference model is the one that made its candidates.
"""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
import torch
from tqdm import tqdm

from disco_core.files import write_text
from training.common.randomness import Stream
from training.prompts import Prompt
from training.trainer.groups import Group

from .candidates import Candidates
from .pairs import NoPairs, Selection, select
from .replay import Pair, PairSource

PAIRS_VERSION = 1


@dataclass
class GeneratedPairs(PairSource):
    prompts: Sequence[Prompt]
    digests: dict[str, str]
    selection: Selection = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.round, self.candidates = 0, Candidates(self.config, self.digests)

    def __len__(self) -> int:
        return len(self.selection.pairs)

    def prepare(self) -> dict[str, float]:
        self._choose_pairs()
        self.show_examples()
        return self.selection.metrics

    def groups(self, epoch: int, indices: Sequence[int]) -> list[Group]:
        number, within = divmod(epoch, self.config.adpo.round_epochs or epoch + 1)
        if number != self.round:
            self.first_epoch = epoch - within
            self._begin_round(number, is_resumed=within > 0)
        return super().groups(epoch, indices) if len(self) else []

    def pair(self, index: int) -> Pair:
        group, *couple = self.selection.pairs[index].tolist()
        return Pair(self.prompt(group), self.candidates.latents(group)[couple], self.selection.scores[group, couple])

    def prompt(self, group: int) -> Prompt:
        turn = self.round * self.config.adpo.prompts + group
        return self.prompts[self.in_turn(Stream.PROMPT, turn, len(self.prompts))]

    def _begin_round(self, number: int, is_resumed: bool) -> None:
        self.round, self.candidates = number, Candidates(self.config, self.digests, number)
        if self.ranks.is_main:
            self.candidates.claim_for(self.learner.weights, is_resumed)
        self.ranks.wait()
        self.learner.adapter.reference_weights = self.candidates.weights()
        try:
            self._choose_pairs()
        except NoPairs:  # a good model's images tie, which is no reason to lose the run
            self.selection = self.selection._replace(pairs=self.selection.pairs[:0])
            if self.ranks.is_main:
                tqdm.write(f"No candidate of round {number + 1} beats another, so that round trains nothing.")

    def _choose_pairs(self) -> None:
        groups = range(self.config.adpo.prompts)
        # One rank decides what is left, so that the shares fit together.
        missing = self.ranks.gather([group for group in groups if self.ranks.is_main and group not in self.candidates])
        with self.candidates.filling() if missing and self.ranks.is_main else nullcontext():
            self.ranks.wait()
            with self.learner.adapter.reference_model():
                self._collect(self.ranks.share(missing))
            self.ranks.wait()
        self.candidates.check()  # another run may have filled the folder since this one started
        self.selection = select(np.stack([self.candidates.scores(group) for group in groups]), self.config.adpo)
        if self.ranks.is_main:
            self._report(sampled=len(missing))

    def _collect(self, indices: Sequence[int]) -> None:
        """Each group is scored while the next is sampled, and saved after that."""
        previous = None
        for index in tqdm(indices, "Candidates", leave=False, delay=5, disable=not self.ranks.is_main or None):
            group = self.sampler.sample(self.prompt(index), self.round, index)
            if previous:
                self._store(*previous)
            previous = index, group
        if previous:
            self._store(*previous)

    def _store(self, index: int, group: Group) -> None:
        latents = torch.cat([rollout.final for rollout in group.rollouts])
        self.candidates.save(index, latents, group.scores.result().rewards)

    def _report(self, sampled: int) -> None:
        scores, pairs, metrics = self.selection
        rows = (
            {
                "version": PAIRS_VERSION,
                "group": group,
                "prompt": self.prompt(group).prompt,
                "winner": winner,
                "loser": loser,
                "gaps": dict(zip(self.config.adpo.aspects, scores[group, winner] - scores[group, loser], strict=True)),
            }
            for group, winner, loser in pairs.tolist()
        )
        folder = self.candidates.folder if self.round else self.config.folder
        write_text(folder / "pairs.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        tqdm.write(
            f"Round {self.round + 1}. "
            * bool(self.config.adpo.round_epochs)
            + f"Candidates for {len(scores):,} prompts ({len(scores) - sampled:,} reused), "
            f"{metrics['pairs/unscored_candidates']:,} without a score. Of {metrics['pairs/possible']:,} pairs, "
            f"{metrics['pairs/ordered']:,} have a winner, and {len(pairs):,} are kept."
        )
