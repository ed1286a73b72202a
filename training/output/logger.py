"""What the main rank tells the user while a run goes on: a progress bar, metrics.jsonl, trackers and the report."""

import hashlib
import json
import math
import time
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from disco_core.files import write_text
from training.common.ranks import Ranks
from training.config.parsing import flattened

from .checkpoint import Row
from .report import Report, public_settings

REPORT_SECONDS = 120


class RunLogger:
    def __init__(self, report: Report, ranks: Ranks, history: list[Row]) -> None:
        """Take up after `history`, dropping whatever a killed run logged past its last checkpoint."""
        folder = report.folder
        self.report, self.accelerator, self.silent = report, ranks.accelerator, not ranks.is_main
        self.reported_at = time.monotonic()
        done = max(len(history) - 1, 0)
        self.bar = tqdm(total=folder.config.epochs, initial=done, unit="epoch", disable=self.silent or None)
        if self.silent:
            return
        write_text(folder.metrics, "".join(map(_line, history)))
        run_id = hashlib.sha256(str(folder.path.resolve()).encode()).hexdigest()[:16]
        self.accelerator.init_trackers(
            "disco",
            public_settings(folder.config),
            {
                "tensorboard": {"purge_step": len(history)},
                "wandb": {"name": folder.path.name, "id": run_id, "resume": "allow", "dir": str(folder.path)},
            },
        )

    def record(self, history: list[Row]) -> None:
        if self.silent:
            return
        row, layout = history[-1], self.report.layout
        with self.report.folder.metrics.open("a", encoding="utf-8") as file:
            file.write(_line(row))
        self.accelerator.log({name.replace(".", "/"): value for name, value in flattened(row).items()}, row["epoch"])
        if row["epoch"]:
            progress = f"{layout.progress} {row.get(layout.progress, math.nan):.3f}"
            self.bar.set_postfix_str(progress, refresh=False)
            self.bar.update()
            if self.bar.disable:  # a scheduler's log gets lines in place of the bar
                print(f"epoch {row['epoch']:4}  {progress}  {row['seconds/epoch']:.1f} s", flush=True)
        if "eval" in row:
            self.bar.write(f"epoch {row['epoch']:4}  {layout.headline(row['eval'])}")
        if "eval" in row or time.monotonic() - self.reported_at > REPORT_SECONDS:
            self.report.write(history)
            self.reported_at = time.monotonic()

    def close(self) -> None:
        self.bar.close()
        for tracker in self.accelerator.trackers:
            tracker.finish()


def _line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, allow_nan=False) + "\n"
