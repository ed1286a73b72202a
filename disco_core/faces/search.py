"""Where to look for faces: the paper's single pass, or as many passes as an image needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .detections import NO_DETECTIONS, Detections, merged, unexplained
from .measurement import LEAST_JUDGED_WIDTH
from .pipeline import Engine, View
from .second_look import second_look

MAIN_SIDE = 640

_COARSE_SIDE = 128
_FINE_SIDES = (1280, 2048)
_LEAST_CLEAR_WIDTH = 14  # on the canvas: narrower faces are often missed, and their landmarks are rough
_BLIND_SCALE = 1 / 4  # shrunk further, faces of a useful size leave no trace
_BACKGROUND_WIDTH = 24


@dataclass
class _Findings:
    confident: float
    view: View  # the finest so far
    sure: Detections
    candidates: Detections  # of any confidence, and not yet given a second look
    faint: Detections  # from the main pass: drawings, damaged faces and those cut by the frame seldom get a sure score

    def may_hide_small_faces(self) -> bool:
        if self.view.scale < _BLIND_SCALE or (self.view.scale < 1 / 2 and not self.sure):
            return True
        return bool((self._foreground(self.sure).widths * self.view.scale < _LEAST_CLEAR_WIDTH).any())

    def add_coarser(self, found: Detections) -> None:
        self.sure = merged(self.sure, self._foreground(found[found.confidence >= self.confident]))
        self.candidates = merged(found, self.candidates)

    def add_finer(self, view: View, found: Detections) -> None:
        clear = self.sure[self.sure.widths * self.view.scale >= _LEAST_CLEAR_WIDTH]
        self.sure = merged(clear, self._foreground(found[found.confidence >= self.confident]), self.sure)
        self.view, self.candidates = view, merged(found, self.candidates)

    def doubts(self) -> Detections:
        return unexplained(self._foreground(self.candidates), self.sure)

    def settle(self, confirmed: Detections) -> None:
        self.sure, self.candidates = merged(self.sure, self._foreground(confirmed)), NO_DETECTIONS

    def result(self) -> Detections:
        return merged(self.sure, self._foreground(self.faint))

    def _foreground(self, found: Detections) -> Detections:
        """Extra passes leave alone what is too small to judge, and specks behind people who are much nearer."""
        typical = float(np.median(self.sure.widths)) if self.sure else 0
        return found[found.widths >= np.clip(0.6 * typical, LEAST_JUDGED_WIDTH, _BACKGROUND_WIDTH)]


def paper_search(engine: Engine, pictures: Sequence[Tensor]) -> list[Detections]:
    return engine.detect([View(picture, MAIN_SIDE, MAIN_SIDE) for picture in pictures], engine.kind.confident)


def thorough_search(engine: Engine, pictures: Sequence[Tensor]) -> list[Detections]:
    """The paper's pass, a cheap one for close-ups, finer ones at any sign of small faces, and second looks."""
    confident, doubtful = engine.kind.confident, engine.kind.doubtful
    views = [_main_view(picture) for picture in pictures]
    each = [
        _Findings(
            confident, view, found[found.confidence >= confident], found, found[found.confidence >= engine.kind.faint]
        )
        for view, found in zip(views, engine.detect(views, doubtful), strict=True)
    ]
    views = [_shaped_view(picture, _COARSE_SIDE) for picture in pictures]
    for findings, found in zip(each, engine.detect(views, doubtful), strict=True):
        findings.add_coarser(found)
    for side in _FINE_SIDES:
        _settle_doubts(engine, [findings for findings in each if not findings.may_hide_small_faces()])
        pending = [findings for findings in each if findings.may_hide_small_faces()]
        views = [_shaped_view(findings.view.picture, side) for findings in pending]
        for findings, view, found in zip(pending, views, engine.detect(views, doubtful), strict=True):
            findings.add_finer(view, found)
    _settle_doubts(engine, each)
    return [findings.result() for findings in each]


def _settle_doubts(engine: Engine, each: list[_Findings]) -> None:
    each = [findings for findings in each if findings.candidates]
    pictures, doubts = [findings.view.picture for findings in each], [findings.doubts() for findings in each]
    for findings, found in zip(each, second_look(engine, pictures, doubts), strict=True):
        findings.settle(found)


def _main_view(picture: Tensor) -> View:
    """The paper's square, unless that would shrink the image to a strip."""
    shorter, longer = sorted(picture.shape[:2])
    return View(picture, MAIN_SIDE, MAIN_SIDE) if longer <= 2 * shorter else _shaped_view(picture, MAIN_SIDE)


def _shaped_view(picture: Tensor, side: int) -> View:
    """A canvas of the image's own shape with about the area of a square of that side.

    The image fills its height exactly, because the scale is taken from the rows.
    """
    aspect = min(max(picture.shape[0] / picture.shape[1], 1 / 64), 64)
    rows = max(round(side * math.sqrt(aspect) / 32), 1)
    return View(picture, 32 * rows, 32 * math.ceil(rows / aspect))
