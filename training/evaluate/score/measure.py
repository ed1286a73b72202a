"""Running metrics over the images that the cache does not know, a few at a time, while the next are decoded."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from disco_core.errors import DiscoError, UnmeasurableImage
from disco_core.faces import Faces
from disco_core.files import file_sha256
from disco_core.images import read_picture
from training.common.cache import BufferedWriter, Cache, Key

from .entries import Entry

_DECODERS = 4
_BATCH_PICTURES = 16
_BATCH_PIXELS = 16 * 1024**2


class Judged(NamedTuple):
    """An image's value from the judge. Its score comes from the readable answers alone."""

    score: float | None
    answers: int
    unreadable: int

    @classmethod
    def load(cls, kept: bytes) -> "Judged":
        return cls(*json.loads(kept))


@dataclass(slots=True)
class Measurement:
    """All that is kept of an image: a value from each metric, by name, or the error that left it with none."""

    entry: Entry
    values: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    sha256: str | None = None

    @property
    def faces(self) -> Faces | None:
        return self.values.get("faces")

    @property
    def scores(self) -> dict[str, float]:
        """The values that are plain numbers. Each reaches the rows, the summary, the report and comparisons."""
        values = self.values | {name: value.score for name, value in self.judged.items()}
        return {name: value for name, value in values.items() if isinstance(value, float)}

    @property
    def judged(self) -> dict[str, Judged]:
        return {name: value for name, value in self.values.items() if isinstance(value, Judged)}


@dataclass(frozen=True)
class CachedMetric:
    """Something that measures images. Metrics run in order, and each sees the values of those before it."""

    measure: Callable[[Sequence[Tensor], Sequence[Measurement]], Iterable[Any]]
    model: Mapping[str, Any]  # runs compare only if this is equal
    runtime: Mapping[str, Any] = field(default_factory=dict)  # what else could move a value, if only by rounding
    question: Callable[[Entry], Any] = lambda entry: None  # what a value depends on besides the image
    dump: Callable[[Any], bytes] = lambda value: json.dumps(value).encode()
    load: Callable[[bytes], Any] = json.loads
    stale: Callable[[Any], bool] = lambda kept: False  # whether a value from the cache is to be measured again
    held: Callable[[Any], Any] = lambda value: value  # the part of a value that stays in memory


CachedMetrics = Mapping[str, CachedMetric]
_Decoded = tuple[Measurement, Tensor]


def measure_all(entries: Iterable[Entry], metrics: CachedMetrics, cache: Cache) -> list[Measurement]:
    """One measurement for each entry, in order."""
    measurements = []

    def incomplete() -> Iterator[Measurement]:
        for entry in entries:
            measurements.append(known := _recall(entry, metrics, cache))
            if not known.error and len(known.values) < len(metrics):
                yield known

    with closing(BufferedWriter(cache)) as keeping:
        for batch in _batches(_decode_ahead(incomplete())):
            for name, metric in metrics.items():
                if lacking := [item for item in batch if name not in item[0].values and not item[0].error]:
                    _apply(name, metric, lacking, keeping)
    return measurements


def whole_value(measurement: Measurement, name: str, metric: CachedMetric, cache: Cache) -> Any:
    """Read a value from the cache again, with the part that was not held. An image with an error has none."""
    kept = None if measurement.error else cache.get(_key(measurement, name, metric))
    return kept and metric.load(kept)


def _key(measurement: Measurement, name: str, metric: CachedMetric) -> Key:
    settings = json.dumps([metric.model, metric.runtime, metric.question(measurement.entry)], sort_keys=True)
    return Key(str(measurement.sha256), name, hashlib.sha256(settings.encode()).hexdigest())


def _recall(entry: Entry, metrics: CachedMetrics, cache: Cache) -> Measurement:
    if entry.path is None:
        return Measurement(entry, error="The picture is missing.")
    try:
        measurement = Measurement(entry, sha256=file_sha256(entry.path))
    except OSError as error:
        return Measurement(entry, error=f"Cannot read {entry.file}: {error.strerror}.")
    for name, metric in metrics.items():
        kept = cache.get(_key(measurement, name, metric))
        if kept is not None and not metric.stale(value := metric.load(kept)):
            measurement.values[name] = metric.held(value)
    return measurement


def _apply(name: str, metric: CachedMetric, batch: Sequence[_Decoded], cache: BufferedWriter) -> None:
    measurements, pictures = zip(*batch, strict=True)
    try:
        values = list(metric.measure(pictures, measurements))
    except UnmeasurableImage as error:
        if len(batch) > 1:  # one by one, to find whose fault it is
            for item in batch:
                _apply(name, metric, [item], cache)
        else:
            measurements[0].values, measurements[0].error = {}, f"{measurements[0].entry.file}: {error}"
        return
    for measurement, value in zip(measurements, values, strict=True):
        measurement.values[name] = metric.held(value)
        cache.put([(_key(measurement, name, metric), metric.dump(value))])


def _decode_ahead(measurements: Iterable[Measurement]) -> Iterator[_Decoded]:
    """An image that cannot be read gets its error, and is left out."""
    with ThreadPoolExecutor(_DECODERS) as decoders:
        waiting: deque[Future[list[_Decoded]]] = deque()
        for measurement in measurements:
            waiting.append(decoders.submit(_decode, measurement))
            if len(waiting) > _BATCH_PICTURES:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()


def _decode(measurement: Measurement) -> list[_Decoded]:
    assert measurement.entry.path
    try:
        return [(measurement, read_picture(measurement.entry.path))]
    except DiscoError as error:
        measurement.values, measurement.error = {}, measurement.entry.without_path(error)
        return []


def _batches(decoded: Iterable[_Decoded]) -> Iterator[list[_Decoded]]:
    batch: list[_Decoded] = []
    for item in decoded:
        batch.append(item)
        if len(batch) == _BATCH_PICTURES or sum(picture[..., 0].numel() for _, picture in batch) >= _BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch
