"""Choosing shrinkage and length normalisation by their errors on held-out classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from cdm._heldout.judge import FLOORS
from cdm._measures.gaussian.shrinkage import Shrinkage
from cdm._measures.gaussian.splits import Split
from cdm._measures.gaussian.trial import LEAST_WITHIN, Trial
from cdm._util.progress import Advance
from cdm._util.types import Doubles

_GRIDS = {
    "between": (0.0, 0.05, 0.2, 0.4, 0.6, 0.8, 1.0),
    "gain": (0.125, 0.25, 0.5, 1.0),
    "within": (LEAST_WITHIN, 0.001, 0.01, 0.05, 0.15, 0.3, 0.45, 0.6, 0.75, 0.87, 0.95, 1.0),
    "borrow": (0.0, 0.3, 0.6),
}
# Steps along the grids. The errors have valleys that run across two settings at once.
_MOVES: list[dict[str, int]] = [
    {"length_norm": 1},
    *({name: sign} for name in _GRIDS for sign in (-1, 1)),
    *({"between": sign, "gain": sign} for sign in (-1, 1)),
    *({"between": sign, "within": -sign} for sign in (-1, 1)),
    *({"between": sign, "borrow": -sign} for sign in (-1, 1)),
]
_MAX_CANDIDATES = 45
# A move must lower the loss, a logarithm of errors, by this much.
_LEAST_GAIN = 0.002
# Of the equal error rate, the minimum Cllr and the nearest-neighbour error.
_WEIGHTS = np.array([0.5, 0.5, 0.2])
# The extra weight of a nearest-neighbour error that is above the reference's.
_NEIGHBOUR_PENALTY = 0.5
# Two guards against luck, both fading as classes grow: disagreement between the folds, and
# distance from centred cosine.
_STANDARD_ERRORS = 2.0
_CAUTION = 4.0


@dataclass(frozen=True)
class Candidate:
    """Everything that the search may choose."""

    shrinkage: Shrinkage
    length_norm: bool


def choose_settings(
    splits: list[Split],
    shrinkage: Shrinkage | None,
    length_norm: bool | None,
    *,
    mixed_units: bool,
    rank: int | None,
    advance: Advance,
) -> Candidate:
    """Choose whichever of `shrinkage` and `length_norm` is None, by a bounded local search."""
    trials = [Trial(split, rank) for split in splits]
    n_classes = len(np.unique(np.concatenate([split.fold.classes for split in splits])))
    norms = (False, True) if length_norm is None else (length_norm,)
    tried: dict[Candidate, Doubles] = {}

    def errors(candidate: Candidate) -> Doubles:
        if candidate not in tried:
            tried[candidate] = np.array(
                [trial.errors(candidate.shrinkage, candidate.length_norm) for trial in trials]
            )
            advance(1)
        return tried[candidate]

    if shrinkage is not None:
        fixed = [Candidate(shrinkage, norm) for norm in norms]
        return min(
            fixed,
            key=lambda one: (
                _loss(errors(one), errors(fixed[0]), n_classes) + _LEAST_GAIN * one.length_norm
            ),
        )

    cosine = Candidate(Shrinkage(1.0, 1.0, mixed_units), norms[-1])

    def loss(candidate: Candidate) -> float:
        doubt = _CAUTION / n_classes**2 * _distance(candidate, cosine)
        return _loss(errors(candidate), errors(cosine), n_classes) + doubt

    def better(incumbent: Candidate, challenger: Candidate) -> Candidate:
        return challenger if loss(challenger) < loss(incumbent) - _LEAST_GAIN else incumbent

    def descend(best: Candidate) -> Candidate:
        origin = best
        for move in _MOVES:
            while len(tried) < _MAX_CANDIDATES and (step := _moved(best, move)):
                if step.length_norm not in norms or better(best, step) is best:
                    break
                best = step
        return best if best == origin else descend(best)

    return descend(reduce(better, _starts(mixed_units, norms[0]), cosine))


def _starts(mixed_units: bool, length_norm: bool) -> Iterator[Candidate]:
    """A coarse sweep from strong shrinkage to none, towards each target."""
    strong = (0.87, 0.8), (0.87, 0.6), (0.6, 0.6)
    for within, between in *strong, (0.3, 0.2), (0.05, 0.4), (LEAST_WITHIN, 0.0):
        yield Candidate(Shrinkage(within, between, mixed_units), length_norm)
    for within, between in (0.6, 0.6), (0.05, 0.2):
        yield Candidate(Shrinkage(within, between, not mixed_units), length_norm)


def _moved(candidate: Candidate, move: dict[str, int]) -> Candidate | None:
    if "length_norm" in move:
        return replace(candidate, length_norm=not candidate.length_norm)
    changes: dict[str, Any] = {}
    for name, step in move.items():
        position = _GRIDS[name].index(getattr(candidate.shrinkage, name)) + step
        if not 0 <= position < len(_GRIDS[name]):
            return None
        changes[name] = _GRIDS[name][position]
    return replace(candidate, shrinkage=replace(candidate.shrinkage, **changes))


def _distance(candidate: Candidate, cosine: Candidate) -> float:
    """How far a candidate is from centred cosine, the choice that needs no evidence."""
    settings = candidate.shrinkage
    return float(
        (1 - settings.within)
        + (1 - settings.between)
        + abs(np.log2(settings.gain)) / 2
        + settings.borrow / 2
        + (settings.standardise != cosine.shrinkage.standardise)
        + (candidate.length_norm != cosine.length_norm) / 2
    )


def _loss(errors: Doubles, reference: Doubles, n_classes: int) -> float:
    """A pessimistic log ratio of two candidates' errors, each ``(n_folds, 3)``."""
    level, reference_level = errors.mean(axis=0) + FLOORS, reference.mean(axis=0) + FLOORS
    ratios = np.log(level / reference_level)
    by_fold = ((errors + FLOORS) / level - (reference + FLOORS) / reference_level) @ _WEIGHTS
    doubt = _STANDARD_ERRORS * by_fold.std() / np.sqrt(n_classes)
    return float(ratios @ _WEIGHTS + _NEIGHBOUR_PENALTY * max(ratios[2], 0) + doubt)
