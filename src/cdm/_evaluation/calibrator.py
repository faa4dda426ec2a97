"""The public calibrator of anybody's scores."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from cdm._base.estimator import Estimator
from cdm._calibration.roc import check_trials
from cdm._calibration.score_map import ScoreMap, fit_map
from cdm._util.columns import Columns
from cdm._util.types import FLOAT64, Array, Doubles, Floats
from cdm._util.validation import answer_dtype, check_matrix, check_option


class Calibrator(Estimator[ScoreMap]):
    """Turn the scores of any system into log evidence ratios, or fuse those of several.

    The scores may rise or fall with likeness, so distances will do. The result does not depend on
    the share of matches among the trials, and a few wrong labels cannot flatten it. Fit it on
    trials of classes that the systems were not trained on.

    Parameters
    ----------
    method : "curve", "affine" or "pav"
        "affine" is a weighted sum and an offset, by logistic regression. "curve" follows that with
        a strictly increasing curve, which also holds where matches are rare. "pav" follows it with
        the steps of isotonic regression, which fit best but need thousands of trials.
    bound : bool
        Clip the ratios to the bounds that the trials support; see `cdm.metrics.elub`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_systems,)
    offset_ : float
        The weighted sum of the scores, plus this, is the result before any curve or steps.
    bounds_ : (float, float)
        The least and the greatest result. They are infinite unless ``bound`` is set.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> same = np.arange(4000) < 1000
    >>> distances = rng.normal(np.where(same, 2, 5))
    >>> cdm.Calibrator().fit(distances, same).transform([2.5, 4.5]).round()
    array([ 3., -3.])
    """

    def __init__(
        self, method: Literal["curve", "affine", "pav"] = "curve", *, bound: bool = False
    ) -> None:
        self.method = method
        self.bound = bound

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.one_d_array = True
        return tags

    def fit(self, scores: ArrayLike, same: ArrayLike) -> Self:
        """Learn the map from labelled trials.

        Parameters
        ----------
        scores : array-like of shape (n_trials,) or (n_trials, n_systems)
        same : array-like of shape (n_trials,)
            True or 1 where a trial compares items of one class, else False or 0. Both must occur.
        """
        method = check_option(self.method, "method", ["curve", "affine", "pav"])
        bound, table = check_option(self.bound, "bound", [True, False]), _table(scores)
        if table.shape[1] == np.size(same) != len(table):
            raise ValueError(
                f"scores has shape {table.shape}, one row a system, but needs one row a trial. "
                "Pass np.column_stack(scores)."
            )
        is_same = check_trials(same, table[:, 0])[0]
        if is_same.all() or not is_same.any():
            raise ValueError(
                f"There is no {'different' if is_same.any() else 'same'}-class trial. A "
                "calibration needs both kinds: include pairs of one class and pairs of two."
            )
        found = fit_map(table.astype(FLOAT64), is_same, method, bound)
        Columns.of(self, scores, table.shape).record_on(self)
        self._use_record(found)
        return self

    def transform(self, scores: ArrayLike) -> Floats:
        """Natural-log ratios of shape ``(n_trials,)``, for scores shaped as in `fit`."""
        found, columns, table = self._fitted_record(), Columns.recorded_on(self), _table(scores)
        columns.check_names(scores, "scores")
        columns.check_count(table.shape[1], "scores")
        return found(table.astype(FLOAT64)).astype(answer_dtype(table))

    def fit_transform(self, scores: ArrayLike, same: ArrayLike) -> Floats:
        """`fit`, then `transform` of the same scores."""
        return self.fit(scores, same).transform(scores)

    @property
    def weights_(self) -> Doubles:
        return self._fitted_record().weights.copy()

    @property
    def offset_(self) -> float:
        return self._fitted_record().offset

    @property
    def bounds_(self) -> tuple[float, float]:
        return self._fitted_record().bounds


def _table(scores: ArrayLike) -> Array:
    """One column a system. Infinities are allowed in a lone one, where they cannot cancel."""
    if isinstance(scores, list | tuple) and scores and np.ndim(scores[0]):
        lengths = {np.size(row) for row in scores}
        if len(lengths) > 1:
            raise ValueError(
                f"scores holds lists of different lengths, from {min(lengths)} to {max(lengths)}. "
                "Every system must score every trial: pass one row a trial, one column a system."
            )
    if np.ndim(scores) == 2 and np.shape(scores)[1] != 1:
        if not np.shape(scores)[1]:
            raise ValueError("scores has no column. Pass one for each system.")
        return check_matrix(scores, "scores")
    values = np.ma.ravel(scores) if np.ma.is_masked(scores) else np.asarray(scores)
    values = values[:, 0] if values.ndim == 2 else values
    return check_trials(np.zeros(values.size, bool), values)[1][:, None]
