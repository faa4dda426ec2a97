"""Gaussian scores in NumPy, for the few held-out rows that fitting looks at."""

import numpy as np

from cdm._heldout.calibrator import HeldOut
from cdm._measures.gaussian.model import GaussianModel
from cdm._util.types import Doubles, Floats, Indices


def length_factors(squares: Floats, psi: Floats, n_dimensions: int) -> Floats:
    """Return what length normalisation multiplies each row by, given its squared coordinates."""
    lengths = squares @ (1 / (1 + psi))
    return np.asarray(np.sqrt(n_dimensions / np.where(lengths > 0, lengths, 1)))


def set_scores(
    queries: Doubles, entries: Doubles, psi: Doubles, log_det_within: float | None = None
) -> Doubles:
    """Score projected sets, ``(n_sets, size, r)`` on each side, by the log evidence ratio.

    Given `log_det_within`, return instead the log evidence of the two sets as one class.
    """
    joint_size = queries.shape[1] + entries.shape[1]
    joint = psi / (1 + joint_size * psi)

    def side(sets: Doubles) -> tuple[Doubles, Doubles]:
        size, sums = sets.shape[1], sets.sum(axis=1)
        if log_det_within is None:
            weights = -(joint_size - size) * joint * psi / (1 + size * psi)
            return sums, (sums**2 @ weights + np.log1p(size * psi).sum()) / 2
        constant = size * (len(psi) * np.log(2 * np.pi) + log_det_within)
        return sums, (sums**2 @ joint - (sets**2).sum(axis=(1, 2)) - constant) / 2

    (query_sums, query_terms), (entry_sums, entry_terms) = side(queries), side(entries)
    scores = (query_sums * joint) @ entry_sums.T
    scores += query_terms[:, None]
    scores += entry_terms - np.log1p(joint_size * psi).sum() / 2
    return np.asarray(scores)


def held_out_scorer(
    model: GaussianModel, rows: Doubles, codes: Indices, *, length_norm: bool, marginal: bool
) -> HeldOut:
    """Offer a model's scores of some rows for calibration."""
    projected = model.project(rows)
    if length_norm:
        projected *= length_factors(projected**2, model.psi, len(model.psi))[:, None]

    def score(queries: Indices, entries: Indices) -> Doubles:
        log_det = None if marginal else model.log_det_within
        return set_scores(projected[queries], projected[entries], model.psi, log_det)

    return HeldOut(codes, score)
