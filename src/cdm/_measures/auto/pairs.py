"""The choice for pairs of dense rows, some of which are marked as no match."""

import numpy as np
import scipy

from cdm._measures.auto.choice import Choice
from cdm._measures.gaussian.estimator import GaussianCDM
from cdm._measures.gaussian.fitting import FALLBACK
from cdm._measures.pairs.estimator import PairCDM
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Array, Mask, Rows
from cdm._util.validation import check_matrix

# The chance that non-matches which were drawn at random are taken for near misses. They would then
# get `PairCDM`, which is sound but tries no network or kernel.
_SIGNIFICANCE = 1e-3


def for_near_misses(A: Rows, B: Rows, same: Mask, seed: int, verbose: bool) -> Choice | None:
    """None unless the pairs that do not match are more alike than pairs drawn at random.

    A measure that is learnt from classes sets matches against all other pairs of rows. Among
    those the caller's non-matches would be lost, and would pass for matches.
    """
    if same.all() or not _are_near_misses(check_matrix(A, "A"), check_matrix(B, "B"), same):
        return None
    measure = PairCDM(random_state=seed, verbose=verbose).fit_pairs(A, B, same)
    summary = (
        "The pairs that do not match are more alike than random ones, so PairCDM was trained to "
        "tell them from the matches."
    )
    return Choice(measure, summary, measure.suspects_)


def _are_near_misses(first: Array, second: Array, same: Mask) -> bool:
    matches = np.vstack([first[same], second[same]])
    if same.sum() < 2 or not np.ptp(matches, axis=0).any():
        return False
    quick = GaussianCDM(shrinkage=FALLBACK, length_norm=False, calibrate=False, method="plug-in")
    scorer = quick.fit(matches, np.tile(np.arange(same.sum()), 2))._fitted_scorer()
    scores = scorer.scores(scorer.encode(first, FLOAT64), scorer.encode(second, FLOAT64), FLOAT64)
    others, rng = np.flatnonzero(~same), np.random.default_rng(0)
    # The same first rows, each with a partner from another pair.
    repeated = np.resize(others, max(len(others), 1000))
    partners = (repeated + rng.integers(1, len(same), len(repeated))) % len(same)
    given, random = (
        scores.at(np.column_stack(ends), silent)
        for ends in [(others, others), (repeated, partners)]
    )
    test = scipy.stats.mannwhitneyu(given, random, alternative="greater", method="asymptotic")
    return bool(test.pvalue < _SIGNIFICANCE)
