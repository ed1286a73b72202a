"""What `score` can measure with a model: faces, clothes, quality, and the user's own rewards."""

from collections.abc import Sequence
from functools import cache

from torch import Tensor

from disco_core.clothing import ClothingEmbedder
from disco_core.devices import choose_device
from disco_core.faces.packing import dump_faces, load_faces
from disco_core.similarity import pair_similarities
from training.common.custom import load_custom
from training.common.paths import public_name
from training.config.schema import FaceConfig, QualityConfig
from training.scorers import VERSIONS, FaceSpec, QualitySpec

from ..options import ScoreOptions
from .measure import CachedMetric, Measurement


def face_metric(pack: str, options: ScoreOptions) -> CachedMetric:
    scorer = FaceSpec(FaceConfig(pack, options.mode, options.engine), options.min_face_size).load(options.device)
    return CachedMetric(
        lambda pictures, known: scorer.analyse(pictures),
        scorer.model | {"min_face_size": options.min_face_size},
        scorer.runtime,
        dump=dump_faces,
        load=lambda kept: load_faces(kept, scorer.model["embedder"], scorer.model["mode"]),
    )


def quality_metric(config: QualityConfig, device_name: str) -> CachedMetric:
    """The model loads when an image first needs it, which on a rerun is never."""
    spec, device = QualitySpec(config), choose_device(device_name)
    scorer, (weights, runtime) = cache(lambda: spec.load(device)), spec.identify(device)

    def measure(pictures: Sequence[Tensor], known: Sequence[Measurement]) -> list[float]:
        return scorer()(pictures, [str(each.entry.prompt) for each in known]).tolist()

    return CachedMetric(measure, {"weights": weights}, runtime, question=lambda entry: entry.prompt)


def custom_metric(name: str, address: str) -> CachedMetric:
    """It is measured anew each time, since nothing tells when the function, or what it reads, has changed."""
    scorer = load_custom(name, address)

    def measure(pictures: Sequence[Tensor], known: Sequence[Measurement]) -> list[float]:
        prompts, faces = [each.entry.prompt or "" for each in known], [each.values["faces"] for each in known]
        return scorer(pictures, prompts, faces).tolist()

    return CachedMetric(measure, {"function": public_name(address)}, stale=lambda kept: True)


def clothing_metric(options: ScoreOptions, faces: CachedMetric) -> CachedMetric:
    """The mean similarity of an image's pairs of torsos. One that shows fewer than two has no value."""
    embedder = ClothingEmbedder(options.clothing_model, choose_device(options.device))

    def similarity(picture: Tensor, known: Measurement) -> float | None:
        clothes = embedder(picture, known.values["faces"])
        return float(pair_similarities(clothes.embeddings).mean()) if len(clothes) > 1 else None

    runtime = {"faces": [faces.model, faces.runtime], "device": embedder.device.type, "code": VERSIONS["clothing"]}
    return CachedMetric(lambda pictures, known: map(similarity, pictures, known), {"weights": embedder.id}, runtime)
