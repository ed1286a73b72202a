"""Which candidates make a pair. Scores are [groups, candidates, aspects], and NaN where the judge gave none."""

from typing import NamedTuple

import numpy as np

from disco_core.aspects import ASPECTS
from disco_core.errors import DiscoError
from training.config.schema import AdpoConfig


class NoPairs(DiscoError):
    """The candidates have scores, but none can be a winner."""


class Selection(NamedTuple):
    scores: np.ndarray  # standardised, of the chosen aspects only
    pairs: np.ndarray  # rows of group, winner, loser
    metrics: dict[str, float]


def beats(scores: np.ndarray, dominance: bool) -> np.ndarray:
    """[groups, winner, loser]: strictly better on every aspect or, without dominance, on their mean."""
    gaps = scores[:, :, None] - scores[:, None]
    return (gaps.min(axis=-1) if dominance else gaps.mean(axis=-1)) > 0


def acceptable(scores: np.ndarray, threshold: float | None) -> np.ndarray:
    """[groups, winner, 1]: good enough on every aspect to be imitated."""
    return scores.min(axis=-1, keepdims=True) >= (-np.inf if threshold is None else threshold)


def widest(scores: np.ndarray, pairs: np.ndarray, config: AdpoConfig) -> np.ndarray:
    """Keep each group's pairs with the widest gaps in identity, or in the mean if identity is not judged."""
    groups, winners, losers = pairs.T
    gaps, identity = scores[groups, winners] - scores[groups, losers], "identity_consistency"
    width = gaps[:, config.aspects.index(identity)] if identity in config.aspects else gaps.mean(axis=1)
    places = np.arange(len(pairs)) - groups.searchsorted(groups)  # the pairs come in the order of their groups
    return pairs[np.lexsort((-width, groups))[places < config.pairs_per_prompt]]


def readable(scores: np.ndarray) -> np.ndarray:
    """[candidates, aspects]: those that have a score on every aspect."""
    if not len(found := scores[np.isfinite(scores).all(axis=-1)]):
        raise DiscoError(
            "No candidate has a score on every aspect: the judge's answers cannot be read. Try a larger judge."
        )
    return found


def spreads(scored: np.ndarray, config: AdpoConfig) -> dict[str, float]:
    """Return each aspect's standard deviation, or 1 where its scores all tie."""
    stds = np.where(np.ptp(scored, axis=0) > 0, scored.std(axis=0), 1)
    return {f"spread/{aspect}": float(std) for aspect, std in zip(config.aspects, stds, strict=True)}


def select(raw: np.ndarray, config: AdpoConfig) -> Selection:
    raw = raw[..., [ASPECTS.index(aspect) for aspect in config.aspects]]
    scored = readable(raw)
    stds = spreads(scored, config)
    # The threshold and the gap are meant for a critic's logits, which need only centring.
    scores = (raw - scored.mean(axis=0)) / (1 if config.critic else np.array([*stds.values()]))
    ordered = beats(scores, config.dominance)
    pairs = np.argwhere(ordered & acceptable(scores, config.threshold))
    if not len(pairs):
        raise NoPairs(f"No pair of candidates survives. {_advice(scores, ordered, config)} The candidates are kept.")
    if config.pairs_per_prompt:
        pairs = widest(scores, pairs, config)
    groups, size, _ = raw.shape
    metrics = {
        "pairs/unscored_candidates": groups * size - len(scored),
        "pairs/possible": groups * size * (size - 1) // 2,
        "pairs/ordered": int(ordered.sum()),
        "pairs/kept": len(pairs),
    }
    return Selection(scores, pairs, metrics | stds)


def _advice(scores: np.ndarray, ordered: np.ndarray, config: AdpoConfig) -> str:
    if ordered.any():
        highest = np.floor(100 * scores[ordered.any(axis=-1)].min(axis=-1).max()) / 100
        return f"All {ordered.sum():,} winners fall short of --adpo.threshold. Lower it to {highest:.2f} or less."
    for index, aspect in enumerate(config.aspects):
        if not beats(scores[..., [index]], dominance=True).any():
            return f"A prompt's candidates always tie on {aspect}. Take it out of --adpo.aspects."
    return "None beats another on every aspect. Raise --adpo.prompts, or pass --adpo.no-dominance."
