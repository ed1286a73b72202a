"""What `score` measures in scenes with known characters: the three aspects, by the face model, a judge or a critic."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from torch import Tensor

from disco_core.aspects import DISTINCT, Aspect, Scene
from disco_core.critic import check_critic, load_critic
from disco_core.critic.folder import read_card
from disco_core.errors import DiscoError
from disco_core.faces import Faces
from disco_core.files import file_sha256
from disco_core.images import read_picture
from disco_core.matching import Recognition, recognise, subject
from training.config.schema import FaceConfig, JudgeConfig
from training.prompts.references import shown_reference
from training.scorers import VERSIONS, FaceSpec, JudgeSpec

from ..options import ScoreOptions
from .entries import Entry
from .measure import CachedMetric, CachedMetrics, Judged, Measurement

_REFERENCES_KEPT = 8192

_FIGURES: dict[str, Callable[[Recognition], float | None]] = {
    "identity_similarity": lambda seen: seen.likeness,
    "identity_consistency": lambda seen: seen.score,
    DISTINCT: lambda seen: 100.0 * seen.distinct if len(seen.matches) > 1 else None,
}


class References:
    """The images of the people who were asked for. Their paths start at `folder`."""

    def __init__(self, folder: Path, entries: Sequence[Entry]) -> None:
        self.folder, self._hash = folder, cache(file_sha256)
        for entry in entries:
            if not entry.references:
                raise DiscoError(
                    f'--references needs --testbench, or "references" in every prompt. {entry.file} has none.'
                )
            if absent := [name for name in entry.references if entry.path and not (folder / name).is_file()]:
                raise DiscoError(
                    f"The reference {folder / absent[0]} is missing. "
                    "--references is the folder at which such paths start."
                )

    def hashes(self, entry: Entry) -> list[str]:
        return [self._hash(self.folder / name) for name in entry.references]

    def images(self, entry: Entry) -> list[Tensor]:
        return [shown_reference(str(self.folder / name)) for name in entry.references]


def identity_metrics(references: References, pack: str, options: ScoreOptions, faces: CachedMetric) -> CachedMetrics:
    """A reference without a face, as in a drawn style, is an error only if these figures were asked for."""
    # References are close-ups, which the paper's single pass can miss.
    finder = cache(lambda: FaceSpec(FaceConfig(pack, "thorough", options.engine)).load(options.device))

    @lru_cache(_REFERENCES_KEPT)
    def person(name: str) -> Faces | None:
        found = finder().analyse([read_picture(path := references.folder / name)])[0]
        is_needed = options.references and not options.critic
        return subject(found, f"the reference {path}") if found or is_needed else None

    def metric(figure: Callable[[Recognition], float | None]) -> CachedMetric:
        def measure(known: Measurement) -> float | None:
            cast = list(filter(None, map(person, known.entry.references)))
            is_whole = len(cast) == len(known.entry.references)
            return figure(recognise(cast, known.values["faces"])) if is_whole else None

        return CachedMetric(
            lambda pictures, known: map(measure, known),
            {"embedder": faces.model["embedder"]},
            {"faces": [faces.model, faces.runtime], "code": VERSIONS["identity"]},
            question=references.hashes,
        )

    return {name: metric(figure) for name, figure in _FIGURES.items()}


def following_metric(judge: JudgeConfig, references: References, options: ScoreOptions) -> CachedMetric:
    """The judge's score from 1 to 5, as in training."""
    rater = JudgeSpec(judge).load(options.device)

    def judged(picture: Tensor, known: Measurement) -> Judged:
        review = rater.review(
            "prompt_following", Scene(picture, str(known.entry.prompt), references.images(known.entry))
        )
        return Judged(review and float(review.score), 1, int(review is None))

    return CachedMetric(
        lambda pictures, known: map(judged, pictures, known),
        {"judge": rater.id},
        question=lambda entry: [entry.prompt, len(entry.references)],
        load=Judged.load,
        stale=lambda kept: options.ask_again and kept.unreadable > 0,
    )


def critic_metrics(folder: Path, references: References | None, device: str) -> CachedMetrics:
    """A score for each aspect that the critic learned. It loads when an image first needs it."""
    name, critic = check_critic(folder), cache(lambda: load_critic(folder, device))

    def metric(aspect: Aspect) -> CachedMetric:
        def measure(pictures: Sequence[Tensor], known: Sequence[Measurement]) -> list[float]:
            scenes = [
                Scene(picture, str(each.entry.prompt), references.images(each.entry) if references else [])
                for picture, each in zip(pictures, known, strict=True)
            ]
            return [review.score for review in critic().review(aspect, scenes)]

        def question(entry: Entry) -> Any:
            return [entry.prompt, references and references.hashes(entry)]

        return CachedMetric(measure, {"critic": name}, question=question)

    aspects = [aspect for aspect in read_card(folder).questions if references or aspect != "identity_consistency"]
    if not aspects:
        raise DiscoError(f"{folder} judges only identity, which needs --references.")
    return {f"critic/{aspect}": metric(aspect) for aspect in aspects}
