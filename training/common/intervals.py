"""95% confidence intervals for a mean, a share and a paired difference."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

_TAIL = 0.975
_Z = float(ndtri(_TAIL))


class Estimate(NamedTuple):
    value: float
    low: float | None  # None from a single image, which says nothing of the scatter
    high: float | None


def student(values: np.ndarray) -> Estimate:
    return around(float(values.mean()), values.var() / max(len(values) - 1, 1), len(values))


def around(value: float, variance: float, pictures: int) -> Estimate:
    if pictures < 2:
        return Estimate(value, None, None)
    margin = float(stdtrit(pictures - 1, _TAIL)) * sqrt(variance)
    return Estimate(value, value - margin, value + margin)


def clopper_pearson(passed: float, pictures: int) -> Estimate:
    """The exact interval. Wilson's covers too seldom near 100%, which is where trained models are."""
    failed = pictures - passed
    low = betaincinv(passed, failed + 1, 1 - _TAIL) if passed else 0
    high = betaincinv(passed + 1, failed, _TAIL) if failed else 1
    return Estimate(100 * passed / pictures, 100 * float(low), 100 * float(high))


def bonett_price(changes: np.ndarray) -> Estimate:
    """From changes of -1, 0 or 1: Wald's interval after one more pair is added in each direction."""
    padded = 100 * np.append(changes, [-1, 1])
    centre, margin = float(padded.mean()), _Z * sqrt(padded.var() / len(padded))
    return Estimate(100 * float(changes.mean()), max(centre - margin, -100.0), min(centre + margin, 100.0))
