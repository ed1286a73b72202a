"""Training the miniature for a benchmark: the real trainer, without its files and reports."""

import shlex

from training.common.ranks import Ranks
from training.config.parsing import parse
from training.config.schema import Config
from training.session.startup import LoadedRun, start


def configured(options: str, seed: int) -> Config:
    """`options` are those of `python -m training.run`."""
    return parse([*shlex.split(options), "--seed", str(seed), "--trackers"])


def miniature(options: str, seed: int) -> LoadedRun:
    return start(configured(options, seed), Ranks())


def trained(options: str, seed: int) -> tuple[LoadedRun, dict[str, float]]:
    """After its last epoch, with the metrics of what it prepared."""
    run = miniature(options, seed)
    figures = run.trainer.source.prepare()
    for epoch in range(run.trainer.config.epochs):
        run.trainer.train_epoch(epoch)
    return run, figures


def evaluated(run: LoadedRun) -> dict[str, float]:
    """The averaged weights on the 240 test seeds."""
    with run.trainer.learner.using(run.trainer.learner.ema_weights):
        return run.validator.test().metrics
