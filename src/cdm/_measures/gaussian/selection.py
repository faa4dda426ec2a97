"""Choosing shrinkage and length normalisation by their errors on held-out classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from cdm._heldout.judge import FLOORS, Judge
from cdm._measures.gaussian.fold_scores import length_factors
from cdm._measures.gaussian.model import descending_eigh
from cdm._measures.gaussian.shrinkage import Frame, Shrinkage, basis_of, frame_of, shrunk_psi
from cdm._measures.gaussian.splits import Split
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Floats

# Next to nothing, but enough to keep a singular covariance usable.
_LEAST_WITHIN = 1e-7
_GRIDS = {
    "between": (0.0, 0.05, 0.2, 0.4, 0.6, 0.8, 1.0),
    "gain": (0.125, 0.25, 0.5, 1.0),
    "within": (_LEAST_WITHIN, 0.001, 0.01, 0.05, 0.15, 0.3, 0.45, 0.6, 0.75, 0.87, 0.95, 1.0),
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
# Beyond this sum of psi, float32 scores are too coarse to rank.
_FLOAT32_PSI = 1e3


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
    trials = [_Trial(split, rank) for split in splits]
    n_classes = len(np.unique(np.concatenate([split.fold.classes for split in splits])))
    norms = (False, True) if length_norm is None else (length_norm,)
    tried: dict[Candidate, Doubles] = {}

    def errors(candidate: Candidate) -> Doubles:
        if candidate not in tried:
            tried[candidate] = np.array([trial.errors(candidate) for trial in trials])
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
    for within, between in *strong, (0.3, 0.2), (0.05, 0.4), (_LEAST_WITHIN, 0.0):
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


class _Trial:
    """Scores one split under many candidates, sharing the decompositions between them."""

    def __init__(self, split: Split, rank: int | None) -> None:
        self._judge = Judge(split.fold)
        self._split, self._rank = split, rank
        self._frames: dict[bool, tuple[Frame, Doubles, Doubles]] = {}
        self._bases: dict[tuple[bool, float, float], tuple[Doubles, Floats]] = {}

    def errors(self, candidate: Candidate) -> Doubles:
        spectrum, projected = self._projected(candidate.shrinkage)
        psi = shrunk_psi(spectrum, candidate.shrinkage, self._rank)
        psi = psi[: projected.shape[1]].astype(projected.dtype)
        squares = projected**2
        weights = psi / (1 + 2 * psi)
        features = projected * np.sqrt(weights)
        own = squares @ (weights * psi / (1 + psi)) / 2
        if candidate.length_norm:
            factors = length_factors(squares, psi, len(spectrum))
            features *= factors[:, None]
            own *= factors**2
        scores = features @ np.ascontiguousarray(features.T)
        scores -= own
        scores -= own[:, None]
        return self._judge.errors(scores)

    def _projected(self, shrinkage: Shrinkage) -> tuple[Doubles, Floats]:
        key = shrinkage.standardise, shrinkage.within, shrinkage.borrow
        if key not in self._bases:
            frame, inside, outside = self._framed(shrinkage.standardise)
            # A fold can be singular although the whole is not.
            basis = basis_of(frame, shrinkage.within or _LEAST_WITHIN, shrinkage.borrow)
            projected = np.hstack([inside @ basis.rotation, outside * basis.outside])
            dtype = np.float32 if basis.spectrum.sum() < _FLOAT32_PSI else np.float64
            self._bases[key] = basis.spectrum, projected.astype(dtype)
        return self._bases[key]

    def _framed(self, standardise: bool) -> tuple[Frame, Doubles, Doubles]:
        """The rows along the frame's axes, and what is left of them in as few coordinates."""
        if standardise not in self._frames:
            estimate = self._split.estimate
            frame = frame_of(estimate, standardise)
            rows = self._split.rows[self._judge.rows] - estimate.mean
            rows = rows[:, estimate.varying] / frame.unit
            inside = rows @ frame.axes
            outside = rows[:, :0]
            if n_outside := len(frame.unit) - len(frame.within):
                rest = rows - inside @ frame.axes.T
                values, vectors = descending_eigh(rest @ rest.T)
                outside = vectors[:, :n_outside] * np.sqrt(values[:n_outside])
            # The axes are as large as wide data itself, and have served their purpose.
            self._frames[standardise] = replace(frame, axes=np.empty((0, 0))), inside, outside
        return self._frames[standardise]
