"""The training loop: get an epoch's groups, wait for their rewards, learn.

The loop is the same for every algorithm. A task in `tasks/` gives it a source of groups and an objective.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain, islice

from training.common.ranks import Ranks
from training.config.schema import Config
from training.objectives import Objective

from .averager import MetricAverager
from .groups import Group, GroupSource
from .learner import Learner


@dataclass
class Trainer:
    config: Config
    ranks: Ranks
    source: GroupSource
    objective: Objective
    learner: Learner

    def train_epoch(self, epoch: int) -> dict[str, float]:
        """Run the epoch that follows `epoch` finished ones, and return its metrics."""
        averager = MetricAverager(self.ranks)
        per_update = self.config.groups_per_update
        shares = [self.ranks.share(update) for update in batched(range(self.config.sampling.groups), per_update)]

        with averager.timing("epoch"):
            with averager.timing("sample"):
                groups = self.source.groups(epoch, list(chain(*shares)))
            with averager.timing("score"):
                for group in groups:
                    averager.add(group.scores.result().metrics)
            with averager.timing("learn"):
                waiting = iter(groups)
                for update, share in enumerate(shares):
                    self.accumulate(list(islice(waiting, len(share))), 1 / per_update, averager)
                    averager.add(self.learner.step(progress=(epoch + update / len(shares)) / self.config.epochs))
        return averager.means()

    def accumulate(self, groups: Sequence[Group], group_weight: float, averager: MetricAverager) -> None:
        for group in groups:
            for weight, example in self.objective.examples(group.rollouts, group.scores.result(), group.rng):
                losses = self.objective.losses(example)
                self.learner.accumulate(group_weight * weight * losses["loss"].mean())
                averager.add({name: values.detach().mean() for name, values in losses.items()}, weight)
