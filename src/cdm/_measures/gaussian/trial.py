"""Scoring one fold under many settings, with as few decompositions as possible."""

from dataclasses import dataclass, replace

import numpy as np

from cdm._heldout.judge import Judge
from cdm._measures.gaussian.model import descending_eigh
from cdm._measures.gaussian.shrinkage import Frame, Shrinkage, basis_of, frame_of, shrunk_psi
from cdm._measures.gaussian.splits import Split
from cdm._util.types import Doubles, Floats

# Next to nothing, but enough to keep a singular covariance usable.
LEAST_WITHIN = 1e-7
# Beyond this sum of psi, float32 scores are too coarse to rank.
_FLOAT32_PSI = 1e3
# Above this, solving for each candidate is quicker than diagonalising for most of them.
_MOST_DIAGONALISED = 400


@dataclass(frozen=True)
class _Terms:
    """Of rows x in the model's diagonal basis."""

    features: Floats
    """Their inner products are ``sum(x * y * psi / (1 + 2 psi))``."""
    own: Floats
    """``sum(x**2 * psi**2 / (1 + psi) / (1 + 2 psi))``"""
    lengths: Floats
    """``sum(x**2 / (1 + psi))``"""


class Trial:
    def __init__(self, split: Split, rank: int | None) -> None:
        self._judge = Judge(split.fold)
        self._split, self._rank = split, rank
        self._frames: dict[bool, tuple[Frame, Doubles, Doubles]] = {}
        self._bases: dict[tuple[bool, float, float], tuple[Doubles, Floats]] = {}

    def errors(self, shrinkage: Shrinkage, length_norm: bool) -> Doubles:
        return self._judge.errors(self.scores(shrinkage, length_norm))

    def scores(self, shrinkage: Shrinkage, length_norm: bool) -> Floats:
        """Of all pairs of the judge's rows, but for a constant."""
        # A fold can be singular although the whole is not.
        shrinkage = replace(shrinkage, within=shrinkage.within or LEAST_WITHIN)
        frame = self._framed(shrinkage.standardise)[0]
        is_wide = len(frame.within) > _MOST_DIAGONALISED and self._rank is None
        terms = self._by_solving(shrinkage) if is_wide else self._by_diagonalising(shrinkage)
        features, own = terms.features, terms.own / 2
        if length_norm:
            factors = len(frame.unit) / np.where(terms.lengths > 0, terms.lengths, 1)
            features, own = features * np.sqrt(factors)[:, None], own * factors
        scores: Floats = features @ np.ascontiguousarray(features.T)
        scores -= own
        scores -= own[:, None]
        return scores

    def _by_diagonalising(self, shrinkage: Shrinkage) -> _Terms:
        key = shrinkage.standardise, shrinkage.within, shrinkage.borrow
        if key not in self._bases:
            frame, inside, outside = self._framed(shrinkage.standardise)
            basis = basis_of(frame, shrinkage.within, shrinkage.borrow)
            rows = np.hstack([inside @ basis.rotation, outside * basis.outside])
            dtype = np.float32 if basis.spectrum.sum() < _FLOAT32_PSI else np.float64
            self._bases[key] = basis.spectrum, rows.astype(dtype)
        spectrum, projected = self._bases[key]
        psi = shrunk_psi(spectrum, shrinkage, self._rank)[: projected.shape[1]]
        return _diagonal_terms(projected, psi.astype(projected.dtype))

    def _by_solving(self, shrinkage: Shrinkage) -> _Terms:
        """Whitened, the covariance of class means is diagonal but for a part of low rank."""
        frame, inside, outside = self._framed(shrinkage.standardise)
        noise, borrowed, beyond = frame.diagonals(shrinkage.within, shrinkage.borrow)
        signal = frame.signal * np.sqrt((1 - shrinkage.borrow) / noise)[:, None]
        total = (borrowed / noise).sum() + np.square(signal).sum()
        dtype = np.float32 if total < _FLOAT32_PSI else np.float64
        kept, flat = shrinkage.gain * (1 - shrinkage.between), shrinkage.gain * shrinkage.between
        psi = np.pad(kept * borrowed / noise, (0, outside.shape[1])) + flat * total / len(
            frame.unit
        )
        rows: Floats = np.hstack([inside / np.sqrt(noise), outside / np.sqrt(beyond)]).astype(dtype)
        terms = _diagonal_terms(rows, psi.astype(dtype))
        if not kept:
            return terms
        span, signal = len(noise), (signal * np.sqrt(kept)).astype(dtype)
        one, two = (_explained(rows[:, :span], psi[:span], signal, size) for size in (1, 2))
        of_one, of_two = np.vecdot(one, one), np.vecdot(two, two)
        features = np.hstack([terms.features, two])
        return _Terms(features, terms.own + of_one - of_two, terms.lengths - of_one)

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
            if n_outside > len(frame.within):
                # The axes are as large as such wide data itself, and have served their purpose.
                frame = replace(frame, axes=np.empty((0, 0)))
            else:
                self._split.frames[standardise] = frame
            self._frames[standardise] = frame, inside, outside
        return self._frames[standardise]


def _diagonal_terms(rows: Floats, psi: Floats) -> _Terms:
    squares, weights = rows**2, psi / (1 + 2 * psi)
    own = squares @ (weights * psi / (1 + psi))
    return _Terms(rows * np.sqrt(weights), own, squares @ (1 / (1 + psi)))


def _explained(rows: Floats, diagonal: Doubles, signal: Floats, size: int) -> Floats:
    """Rows whose inner products are what ``signal`` adds to ``x psi / (1 + size psi) y``.

    That follows from Woodbury's identity, for ``psi = diag(diagonal) + signal @ signal.T``.
    """
    damped = signal / (1 + size * diagonal[:, None]).astype(signal.dtype)
    root = np.linalg.cholesky(np.eye(signal.shape[1]) + size * (signal.T @ damped))
    return np.asarray((rows @ damped) @ np.linalg.inv(root).T.astype(signal.dtype))
