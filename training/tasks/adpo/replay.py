"""The loop fed from disk: the starting model's candidates are sampled once, and each group is one stored pair."""

import json
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from disco_core.errors import DiscoError
from disco_core.files import write_text
from training.common.randomness import Stream, numpy_generator
from training.common.ranks import Ranks
from training.objectives import Scores
from training.policies import Condition
from training.policies.adapter import Adapter
from training.policies.rollout import Rollout
from training.prompts import Prompt
from training.trainer.groups import Group, Sampler

from .candidates import Candidates
from .pairs import Selection, select

PAIRS_VERSION = 1
TRIALS = 8  # batches that a judge gets to give one readable answer


@dataclass
class StoredPairs:
    sampler: Sampler
    prompts: Sequence[Prompt]
    candidates: Candidates
    adapter: Adapter
    ranks: Ranks
    selection: Selection = field(init=False)

    def __post_init__(self) -> None:
        self.config, self.policy = self.sampler.config, self.sampler.policy

    def prepare(self) -> dict[str, float]:
        groups = range(self.config.adpo.prompts)
        # One rank decides what is left, so that the shares fit together.
        missing = self.ranks.gather([group for group in groups if self.ranks.is_main and group not in self.candidates])
        with self.candidates.filling() if missing and self.ranks.is_main else nullcontext():
            self.ranks.wait()
            with self.adapter.reference_model():
                self._collect(self.ranks.share(missing))
            self.ranks.wait()
        self.candidates.check()  # another run may have filled the folder since this one started
        self.selection = select(np.stack([self.candidates.scores(group) for group in groups]), self.config.adpo)
        if self.ranks.is_main:
            self._report(sampled=len(missing))
        return self.selection.metrics

    def groups(self, epoch: int, indices: Sequence[int]) -> list[Group]:
        (scores, pairs, _), groups = self.selection, []
        first = epoch * self.config.sampling.groups
        chosen = [pairs[self._in_turn(Stream.PAIRS, first + index, len(pairs))] for index in indices]
        conditions = self.sampler.conditions([self.prompt(int(group)) for group, *_ in chosen])
        for index, (group, *pair), condition in zip(indices, chosen, conditions, strict=True):
            latents = self.candidates.latents(group)[torch.tensor(pair)].to(self.policy.latent_device)
            rng = numpy_generator(self.config.seed, Stream.OBJECTIVE, epoch, index)
            groups.append(self._pair(condition, latents, scores[group, pair], rng))
        return groups

    def prompt(self, group: int) -> Prompt:
        return self.prompts[self._in_turn(Stream.PROMPT, group, len(self.prompts))]

    def trial(self, prompt: Prompt, size: int) -> Group:
        """Pair a fresh candidate with itself, since there are no pairs yet."""
        for index in range(TRIALS):
            group = self.sampler.sample(prompt, 0, index, size)
            if np.isfinite(group.scores.result().rewards).all(axis=1).any():
                rollout = group.rollouts[0]
                return self._pair(rollout.condition, rollout.final[[0, 0]], np.zeros((2, 1)), group.rng)
        raise DiscoError("None of the judge's first answers can be read. Choose a larger --adpo.judge.model.")

    def _in_turn(self, stream: Stream, turn: int, count: int) -> int:
        """Each of `count` things comes once, in a shuffled order, before any comes again."""
        lap, place = divmod(turn, count)
        return int(numpy_generator(self.config.seed, stream, lap).permutation(count)[place])

    def _pair(self, condition: Condition, latents: Tensor, scores: np.ndarray, rng: np.random.Generator) -> Group:
        sigmas = self.policy.sigmas(self.config.sampling.size, self.config.sampling.steps)
        scored = Future[Scores]()
        scored.set_result(Scores(scores, {}))
        return Group([Rollout(condition, sigmas, [], latents)], scored, rng)

    def _collect(self, indices: Sequence[int]) -> None:
        """Each group is scored while the next is sampled, and saved after that."""
        previous = None
        for index in tqdm(indices, "Candidates", leave=False, delay=5, disable=not self.ranks.is_main or None):
            group = self.sampler.sample(self.prompt(index), 0, index)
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
        write_text(self.config.folder / "pairs.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        print(
            f"Candidates for {len(scores):,} prompts ({len(scores) - sampled:,} reused), "
            f"{metrics['pairs/unscored_candidates']:,} without a score. Of {metrics['pairs/possible']:,} pairs, "
            f"{metrics['pairs/ordered']:,} have a winner, and {len(pairs):,} pass the threshold.",
            flush=True,
        )
