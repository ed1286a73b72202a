"""An epoch's metrics, averaged over all ranks."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from training.common.ranks import Ranks


class MetricAverager:
    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks
        self.entries: list[tuple[str, float | Tensor, float]] = []

    def add(self, metrics: Mapping[str, float | Tensor], weight: float = 1.0) -> None:
        """Tensors stay where they are until the epoch ends, since reading one stalls the GPU."""
        self.entries += [(name, value, weight) for name, value in metrics.items()]

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.ranks.device.type == "cuda":
            torch.cuda.synchronize()
        self.add({f"seconds/{phase}": time.perf_counter() - start})

    def means(self) -> dict[str, float]:
        """Values that are not finite are left out: they show as `skipped_updates`, and JSON cannot hold them."""
        totals: dict[str, float] = defaultdict(float)
        weights: dict[str, float] = defaultdict(float)
        for name, value, weight in self.ranks.gather([(name, float(value), w) for name, value, w in self.entries]):
            if math.isfinite(value):
                totals[name] += weight * value
                weights[name] += weight
        return {name: totals[name] / weights[name] for name in sorted(totals)}
