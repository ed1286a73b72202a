"""From a sampler's first image to one that passes, by redrawing its flawed faces in its own latent.

A new seed throws the good faces away with the bad, so its cost explodes as groups grow. Here only a wrong count takes
a new seed. The caller brings the models. A latent is [1, channels, ..., rows, columns].
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from ..faces import Faces
from ..seeds import derived_seed
from ..verdict import Verdict
from .ranking import demerits
from .redraws import LEAST_GAIN, WHOLE, is_whole, successors, with_face

# Among many redraws, some slip just under the threshold by luck. So they must clear it by this much.
CLEARANCE = 0.1
_ALIKE_COST, _DAMAGE_COST = 0.05, 0.5  # each as much as a pair that is too close by this
_PATIENCE = 8  # rounds without progress, after which an image that passes is good enough
_MARGIN = 0.1  # of a face's box on each side, for its hair and its chin
_LEAST_COVER = 0.25  # of a place in the latent, for it to be part of a face


class Brush(NamedTuple):
    """How faces are redrawn."""

    noise_level: float  # from which they are sampled again, as a flow model's sigma
    push: float  # how hard they are steered away from what they were


# Taken in turn, so that a model which one does not suit still gets the others.
BRUSHES = (Brush(0.82, 0.7), Brush(0.87, 0.7), Brush(0.91, 0.0))


class Draft(NamedTuple):
    latent: Tensor
    verdict: Verdict
    size: tuple[int, int]  # the image's width and height
    preview: Any = None  # whatever the caller keeps of the image


class Painter(Protocol):
    """A sampler and a VAE, for one image."""

    @property
    def allowed(self) -> Tensor | None:
        """[rows, columns]: how much each place of the latent may change, if not all of them fully."""

    @property
    def starts_afresh(self) -> bool:
        """Whether a new seed gives another scene."""

    def effort(self, brush: Brush | None) -> float:
        """Return the steps of a redraw with this brush, or of a new seed, as a share of those of the first sampling."""

    def sample(self, seed: int) -> Tensor: ...

    def redraw(self, latent: Tensor, masks: Tensor, brush: Brush, seed: int) -> Tensor:
        """Sample the faces of these [faces, rows, columns] masks again, all at once."""

    def look_at(self, latent: Tensor) -> Draft: ...


@dataclass
class Search:
    """Iterate over `run` to do the work. At every moment, `best` is no worse than the first draft."""

    painter: Painter
    best: Draft
    seed: int
    rounds: int = 0
    effort: float = 0  # in whole samplings
    reseeded: bool = False  # whether `best` comes from a later seed
    redrawn_faces: list[int] = field(default_factory=list)  # those of `best` that were replaced

    def run(self, budget: float) -> Iterator[list[int]]:
        """Before each round, yield the faces that it will redraw, or none for a new seed."""
        draft, reseeded, redrawn = self.best, False, list[int]()
        polish = 0  # the rounds that are left for an image with no fault
        while self.best.verdict.faults or (polish and _strain(self.best.verdict)):
            verdict = draft.verdict
            is_lost = self.painter.starts_afresh and (verdict.miscount or not verdict.is_readable)
            faces, brush = ([], None) if is_lost else (self._strained(draft), BRUSHES[self.rounds % len(BRUSHES)])
            if not (is_lost or faces) or self.effort + self.painter.effort(brush) > budget + 1e-6:
                return
            self.rounds, self.effort = self.rounds + 1, self.effort + self.painter.effort(brush)
            yield faces
            seed = derived_seed(self.seed, self.rounds)
            if brush:
                draft, kept = self._redraw(draft, faces, brush, seed)
                moved = successors(verdict.faces, draft.verdict.faces)[[*redrawn, *kept]]
                redrawn = sorted(set(moved.tolist()) - {-1})
            else:
                draft, reseeded, redrawn = self.painter.look_at(self.painter.sample(seed)), True, []
            polish -= 1
            if _rank(draft.verdict) < _rank(self.best.verdict):
                polish = _PATIENCE
                self.best, self.reseeded, self.redrawn_faces = draft, reseeded, redrawn

    def _strained(self, draft: Draft) -> list[int]:
        """Return the damaged faces and both of each close pair, as far as they may change. Either could cure it."""
        verdict, allowed = draft.verdict, self.painter.allowed
        faces = np.flatnonzero((_harm(verdict) > 0) | _excess(verdict).any(axis=1)).tolist()
        areas = _areas(draft, margin=0)
        return [face for face in faces if allowed is None or allowed[areas[face] > 0].mean() >= 0.5]

    def _redraw(self, draft: Draft, faces: list[int], brush: Brush, seed: int) -> tuple[Draft, list[int]]:
        """Redraw these faces at once, and keep those that help. Return the result, and which were kept."""
        masks = _masks(draft, faces, self.painter.allowed)
        redrawn = self.painter.redraw(draft.latent, masks, brush, seed)
        tried = self.painter.look_at(_blended(draft.latent, redrawn, masks))
        if not (kept := _helpful(draft.verdict, tried.verdict.faces, faces)):
            return draft, []
        if len(kept) < len(faces):
            tried = self.painter.look_at(_blended(draft.latent, redrawn, masks[list(map(faces.index, kept))]))
        has_everyone = tried.verdict.is_readable and len(tried.verdict.faces) == len(draft.verdict.faces)
        return (tried, kept) if has_everyone and _strain(tried.verdict) < _strain(draft.verdict) else (draft, [])


def _excess(verdict: Verdict) -> np.ndarray:
    """Return [n, n]: by how much each pair is too close. One that cannot be judged is left alone."""
    judged = ~verdict.faces.too_small & ~verdict.faces.too_small[:, None] & ~verdict.doubtful
    return (verdict.similarities - verdict.limits + CLEARANCE).clip(min=0) * judged


def _strain(verdict: Verdict) -> float:
    """Return what the search lowers. Unlike the number of flaws, it also tells a step in the right direction."""
    pairs = _excess(verdict) + _ALIKE_COST * verdict.alike
    return float(pairs.sum() / 2 + _DAMAGE_COST * _harm(verdict).sum())


def _harm(verdict: Verdict) -> np.ndarray:
    """Return [n]: the damage of each face that is not plainly whole."""
    faces = verdict.faces
    return np.where((faces.damage >= WHOLE) & ~faces.too_small, faces.damage, 0)


def _rank(verdict: Verdict) -> tuple[float, ...]:
    return *demerits(verdict)[:-1], _strain(verdict)


def _helpful(verdict: Verdict, redrawn: Faces, faces: list[int]) -> list[int]:
    """Put new faces into the old image by their measurements alone, the most helpful first, while that helps."""
    places, kept = successors(verdict.faces, redrawn), list[int]()
    new = {face: redrawn[[places[face]]] for face in faces if places[face] >= 0 and is_whole(redrawn, places[face])}
    while trials := {face: verdict.of(with_face(verdict.faces, face, one)) for face, one in new.items()}:
        face = min(trials, key=lambda face: _strain(trials[face]))
        if _strain(trials[face]) > max(_strain(verdict) - LEAST_GAIN, 0) or not _strain(verdict):
            break
        verdict, kept = trials[face], [*kept, face]
        del new[face]
    return kept


def _areas(draft: Draft, margin: float) -> Tensor:
    """Return [faces, rows, columns]: the share of each place of the latent that each face's widened box covers."""
    boxes, grid = torch.from_numpy(draft.verdict.faces.boxes), draft.latent.shape[-2:]
    spans = []
    for axis, places in enumerate(reversed(grid)):
        start, end = (boxes[:, axis + side, None] * places / draft.size[axis] for side in (0, 2))
        edges, reach = torch.arange(places), margin * (end - start)
        spans.append(((end + reach).minimum(edges + 1) - (start - reach).maximum(edges)).clamp(min=0))
    return spans[1][:, :, None] * spans[0][:, None]


def _masks(draft: Draft, faces: list[int], allowed: Tensor | None) -> Tensor:
    """Return a mask for each of these faces. A place that two faces share goes to the one that covers more of it."""
    own, wide = _areas(draft, margin=0), _areas(draft, _MARGIN)
    is_owner = (own + 1e-3 * wide).argmax(dim=0) == torch.tensor(faces)[:, None, None]
    masks = (is_owner & (wide[faces] >= _LEAST_COVER)).float()
    return masks if allowed is None else masks * allowed


def _blended(old: Tensor, new: Tensor, masks: Tensor) -> Tensor:
    return torch.where(masks.to(old.device).any(dim=0), new, old)


def pushed_away(denoised: Tensor, old: Tensor, masks: Tensor, push: float) -> Tensor:
    """Steer a model's estimate away from the old faces. Their mean colour is left alone, to go on matching the body."""
    change, result = denoised - old, denoised.clone()
    for mask in masks.to(denoised):
        tint = (mask * change).sum(dim=(-2, -1), keepdim=True) / mask.sum().clamp(min=1e-6)
        result += push * mask * (change - tint)
    return result
