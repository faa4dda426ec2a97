"""Fitting a cosine: what little it learns, and its calibration with labels or without."""

from dataclasses import replace

import numpy as np

from cdm._base.held_out import CalibrateSetting, calibration_by_folds, calibration_on_rows
from cdm._base.scorer import Scorer
from cdm._calibration.calibration import Calibration
from cdm._calibration.listed import calibration_of_pairs
from cdm._calibration.trials import Trials
from cdm._graph.knowledge import Knowledge
from cdm._heldout.sampler import MIN_CLASSES
from cdm._measures.cosine.guessing import Guess, distinct_rows, on_guess
from cdm._measures.cosine.scorer import CosineScorer
from cdm._measures.cosine.sparse_scorer import sparse_rows
from cdm._measures.cosine.survey import survey
from cdm._measures.cosine.tail import extrapolated
from cdm._measures.cosine.text import text_rows
from cdm._tables.reading import holds_strings
from cdm._util.columns import Columns
from cdm._util.progress import Advance
from cdm._util.types import Array, Indices, Mask, Rows
from cdm._util.validation import check_matrix, check_training_shape, is_sparse

# The mean of fewer classes is mostly those classes, and makes all new ones look alike.
_LEAST_CLASSES_TO_CENTRE = 10


def cosine_rows(X: Rows) -> Rows:
    """Checked training rows: strings, a sparse array or a dense one."""
    check = text_rows if holds_strings(X) else sparse_rows if is_sparse(X) else check_matrix
    rows = check(X, "X")
    check_training_shape((*rows.shape, 1)[:2])
    return rows


def should_centre(codes: Indices | None) -> bool:
    return codes is None or codes.max() + 1 >= _LEAST_CLASSES_TO_CENTRE


def dense_cosine(rows: Array, centre: bool, columns: Columns) -> CosineScorer:
    mean = rows.mean(axis=0, dtype=np.float64) if centre else np.zeros(rows.shape[1])
    factors = np.where(centre & (rows.min(axis=0) == rows.max(axis=0)), 0.0, 1.0)
    return CosineScorer(mean, factors, columns=columns)


def calibrated_cosine(
    whole: Scorer, rows: Rows, codes: Indices | None, calibrate: CalibrateSetting, advance: Advance
) -> Scorer:
    if not calibrate:
        return whole
    if codes is None:
        nothing = Knowledge(*np.full((2, rows.shape[0]), -1))
        kept = distinct_rows(rows, nothing)
        guess = Guess.of(whole, rows[kept], nothing.of_rows(kept), advance)
        classes = guess.classes if guess and guess.is_evident() else np.arange(len(kept))
        return on_guess(whole, rows[kept], guess, classes, advance)
    calibration: Calibration | None
    curved, sizes = calibrate != "affine", np.bincount(codes)
    if not isinstance(whole, CosineScorer):
        pairs = survey(whole, rows, codes)
        same = np.equal(*codes[pairs.rows][pairs.pairs.T])
        trials = Trials.weighted(same, pairs.scores, pairs.counts, int((sizes > 1).sum()))
        calibration = calibration_of_pairs(trials, len(sizes) if curved else None)
        calibration = extrapolated(calibration, pairs, same, pairs.scores)
    elif whole.mean.any() and len(sizes) >= MIN_CLASSES and (sizes > 1).sum() > 1:

        def refit(kept: Mask) -> Scorer:
            # Half way: these classes pull the whole mean one way, and are absent from the other.
            return replace(
                whole, mean=(whole.mean + rows[kept[codes]].mean(axis=0, dtype=float)) / 2
            )

        calibration = calibration_by_folds(whole, rows, codes, refit, calibrate, advance)
    else:
        calibration = calibration_on_rows(whole, rows, codes, curved, advance)
    return whole.calibrated(calibration)
