"""One stretch of a run on one rank: resume or begin, train, and finish or save on the way out."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext

from torch import Tensor

from disco_core.errors import DiscoError
from disco_core.files import write_json
from disco_core.lora import save_lora
from training.common.paths import public_name
from training.common.ranks import Ranks
from training.config.schema import Config
from training.output.checkpoint import Row, Snapshot, Source, load_checkpoint, save_checkpoint
from training.output.folder import RunFolder
from training.output.gallery import read_intervals, save_gallery
from training.output.logger import RunLogger
from training.output.report import Report
from training.trainer.learner import EMA

from .smoke_test import smoke_test
from .startup import LoadedRun, start
from .stopping import exiting_on_signals, ignore_sigterm, record_first_failure

SUMMARY_VERSION = 1


def train(config: Config) -> None:
    folder = RunFolder(config)
    ranks = Ranks(config.timeout_minutes, config.trackers, folder.path / "tensorboard")
    with folder.lock() if ranks.is_main else nullcontext():
        ranks.wait()
        with exiting_on_signals(), record_first_failure(folder.failure, ranks.index):
            Session(start(config, ranks), folder).run()
    ranks.close()


class Session:
    def __init__(self, loaded: LoadedRun, folder: RunFolder) -> None:
        self.loaded, self.folder, self.config, self.task = loaded, folder, folder.config, loaded.plan.task
        self.trainer, self.learner, self.ranks = loaded.trainer, loaded.trainer.learner, loaded.trainer.ranks
        self.snapshot = self._resume() or Snapshot([], {}, loaded.digests)
        self.saved_at = time.monotonic()

    def run(self) -> None:
        self._say(f"Training in {self.folder.path}, on {self.ranks.count} {self.ranks.device.type} rank(s).")
        smoke_test(self.trainer, self.loaded.plan.prompts)
        if self.ranks.is_main:
            self.folder.begin()
        report = Report(self.folder, self.task.layout, self.loaded.plan.warnings())
        try:
            prepared = self.trainer.source.prepare()
            with closing(RunLogger(report, self.ranks, self.snapshot.history)) as logger:
                for epoch in range(len(self.snapshot.history), self.config.epochs + 1):
                    history = [*self.snapshot.history, self._advance(epoch) | ({} if epoch else prepared)]
                    self.snapshot = Snapshot(history, self.learner.state(), self.loaded.digests)
                    if self.ranks.is_main and self._save_is_due():
                        self._save()
                    logger.record(history)
                    self.task.check_progress(history)
            self._finish(report)
        except BaseException:
            ignore_sigterm()
            if len(self.snapshot.history) > 1:
                self._save()
                print(f"Epoch {self.snapshot.epoch} is saved. Run the same command to go on.", flush=True)
            self.trainer.source.sampler.abandon()
            raise

    def _resume(self) -> Snapshot | None:
        latest = max(self.folder.saved_epochs(), default=0)
        if len(set(self.ranks.gather([latest]))) > 1:
            raise DiscoError(f"The ranks see different checkpoints. {self.folder.path} must be on a shared disk.")
        if not latest:
            return None
        snapshot = load_checkpoint(self.folder.checkpoint(latest))
        for source, digest in snapshot.digests.items():
            if self.loaded.digests.get(source) != digest:
                changed = Source(source).name.lower().replace("_", " ")
                raise DiscoError(f"Since this run began, the {changed} changed. Undo that, or choose another --output.")
        self.learner.restore(snapshot.tensors)
        self._say(f"Resuming {self.folder.path} after epoch {latest}.")
        return snapshot

    def _advance(self, epoch: int) -> Row:
        """Run one epoch, and return its row. Epoch 0 trains nothing: it measures where the run starts."""
        row: Row = {"epoch": epoch, "train_seconds": 0.0}
        if epoch:
            row |= self.trainer.train_epoch(epoch - 1)
            row["train_seconds"] = self.snapshot.history[-1]["train_seconds"] + row["seconds/epoch"]
        if epoch % self.config.evaluation.every == 0 or epoch == self.config.epochs:
            with self.learner.using(self.learner.ema_weights):
                outcome = self.loaded.validator.validate()
            row["eval"] = outcome.metrics
            if self.ranks.is_main:
                save_gallery(self.folder.samples / f"epoch-{epoch:05}", outcome.shown, outcome.intervals)
        return row

    def _best_epoch(self, history: Sequence[Row]) -> int:
        """Return the latest trained epoch that validated within chance of the best. It is 0 until there is one."""
        validated = {row["epoch"]: row["eval"] for row in history[1:] if "eval" in row}
        scores = {epoch: self.task.checkpoint_score(metrics, history[0]) for epoch, metrics in validated.items()}
        top = max(scores, key=scores.__getitem__, default=0)
        least = scores[top] - self.task.checkpoint_error(validated[top]) if top else 0
        return max((epoch for epoch, score in scores.items() if score >= least > -math.inf), default=0)

    def _save_is_due(self) -> bool:
        waited = time.monotonic() - self.saved_at >= 60 * self.config.checkpoints.minutes
        return waited or self.snapshot.epoch in (self._best_epoch(self.snapshot.history), self.config.epochs)

    def _save(self) -> None:
        lora = self.learner.adapter.export(self.snapshot.tensors[EMA])
        save_checkpoint(self.folder, self.snapshot, lora, self._best_epoch(self.snapshot.history))
        self.saved_at = time.monotonic()

    def _finish(self, report: Report) -> None:
        self.ranks.wait()  # for the main rank's last checkpoint
        history, kept = self.snapshot.history, {0, *self.folder.saved_epochs()}  # a user may have deleted the best
        best = self._best_epoch([row for row in history if row["epoch"] in kept])
        if not best:
            raise DiscoError(
                f"Every checkpoint damages more faces than the base model, so none is exported. "
                f"See {self.folder.report}. Lower the learning rate or raise the KL weight, in another --output."
            )
        weights = load_checkpoint(self.folder.checkpoint(best)).tensors[EMA]
        if self.ranks.is_main:
            base_model = public_name(self.config.model.source)
            save_lora(self.learner.adapter.export(weights), self.folder.lora, {"base_model": base_model})
        self._say(f"The LoRA of epoch {best} is {self.folder.lora}. Testing it against the start...")
        before, after = self._test("before", self.loaded.starting_weights, best), self._test("after", weights, best)
        if self.ranks.is_main:
            summary = {
                "version": SUMMARY_VERSION,
                "before": before,
                "after": after,
                "intervals": {name: read_intervals(self.folder.samples / name) for name in ("before", "after")},
                "train_seconds": history[-1]["train_seconds"],
                "best_epoch": best,
                "pictures": self.config.evaluation.test_pictures,
                **self.loaded.scorers.description,
            }
            report.write(history, summary)
            write_json(self.folder.summary, summary)
            print(f"before      {report.layout.headline(before)}\nafter       {report.layout.headline(after)}")
            print(*filter(None, [self.task.check_progress(history), f"The report is {self.folder.report}"]), sep="\n")

    def _test(self, name: str, weights: Tensor, best: int) -> dict[str, float]:
        """On one GPU this takes hours, so each half is kept for a run that is interrupted."""
        kept = self.folder.checkpoint(best) / f"test-{name}.json"
        if all(self.ranks.gather([kept.exists()])):
            return json.loads(kept.read_bytes())
        with self.learner.using(weights):
            outcome = self.loaded.validator.test()
        if self.ranks.is_main:
            save_gallery(self.folder.samples / name, outcome.shown, outcome.intervals)
            write_json(kept, outcome.metrics)
        return outcome.metrics

    def _say(self, news: str) -> None:
        if self.ranks.is_main:
            print(news, flush=True)
