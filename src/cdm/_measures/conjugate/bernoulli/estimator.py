"""Binary vectors under Beta priors that are learnt from classes."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cdm._base.held_out import CalibrateSetting
from cdm._engine.blocks import row_blocks
from cdm._engine.items import sum_by_owner
from cdm._measures.conjugate.bernoulli.fitting import fit_beta
from cdm._measures.conjugate.bernoulli.scorer import BernoulliScorer, above
from cdm._measures.conjugate.estimator import ConjugateMeasure, check_parameters
from cdm._util.columns import Columns
from cdm._util.types import Doubles, Indices, Mask, Rows
from cdm._util.validation import check_number
from cdm._util.warn import warn


class BernoulliCDM(ConjugateMeasure[BernoulliScorer]):
    """Compare binary vectors by Beta priors learnt on other classes.

    Each class has its own probability of a one in each feature, drawn from Beta(`alpha_`,
    `beta_`), and features are independent. Agreeing on a rare value counts for more than agreeing
    on a common one, and a feature in which classes do not differ counts for nothing. Rows are
    dense; for sparse sets of words use `MultinomialCDM`.

    Parameters
    ----------
    binarize : float
        Values above it are ones, and all others zeros.
    calibrate : "auto", "curve", "affine" or bool
        Make the scores log ratios that hold on new classes, by a curve that is fitted on held-out
        ones. "affine" fits only a scale and an offset. With too few classes to hold some out,
        "auto" warns and stays cautious, and "curve" and True are errors.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    columns_ : ndarray of int
        The columns that varied in training. The others are ignored.
    alpha_, beta_ : ndarray of shape (len(columns_),)
        The prior's imagined ones and zeros.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> chances, y = rng.beta(0.2, 0.3, size=(60, 64)), np.repeat(np.arange(60), 5)
    >>> X = rng.random((300, 64)) < chances[y]
    >>> measure = cdm.BernoulliCDM().fit(X[:250], y[:250])
    >>> measure.p_same(X[[250]], X[[251, 255]]).round(1)  # classes that it never saw
    array([[1., 0.]])
    """

    def __init__(
        self, *, binarize: float = 0.0, calibrate: CalibrateSetting = "auto", verbose: bool = False
    ) -> None:
        super().__init__(calibrate=calibrate, verbose=verbose)
        self.binarize = binarize

    @classmethod
    def from_params(cls, alpha: ArrayLike, beta: ArrayLike) -> Self:
        """The exact, uncalibrated measure of a known prior, ready to use.

        Parameters
        ----------
        alpha, beta : array-like of shape (n_features,)
            Positive. One of them may be a number.

        Examples
        --------
        >>> measure = cdm.BernoulliCDM.from_params([1], [9])
        >>> np.exp(measure.similarity([[1], [0]])).round(2)  # a shared one says more
        array([[1.82, 0.91],
               [0.91, 1.01]])
        """
        ones, zeros = check_parameters(alpha=alpha, beta=beta)
        used, columns = np.arange(len(ones)), Columns(cls.__name__, len(ones))
        return cls._from_scorer(BernoulliScorer(0.0, used, ones, zeros, columns=columns))

    @property
    def columns_(self) -> Indices:
        return np.array(self._fitted_record().used)

    @property
    def alpha_(self) -> Doubles:
        return np.array(self._fitted_record().alpha)

    @property
    def beta_(self) -> Doubles:
        return np.array(self._fitted_record().beta)

    def _learner(
        self, rows: Rows, codes: Indices, columns: Columns
    ) -> Callable[[Mask], BernoulliScorer]:
        threshold, sizes = check_number(self.binarize, "binarize"), np.bincount(codes)
        ones = np.zeros((len(sizes), rows.shape[1]))
        for block in row_blocks(*rows.shape):
            present, local = np.unique(codes[block], return_inverse=True)
            bits = above(rows[block], threshold)
            ones[present] += sum_by_owner(bits, local, len(present), np.ones(len(local)))

        def varying(kept: Mask | slice) -> Indices:
            totals = ones[kept].sum(axis=0)
            return np.flatnonzero((totals > 0) & (totals < sizes[kept].sum()))

        def learn(kept: Mask) -> BernoulliScorer:
            used = varying(kept)
            prior = fit_beta(ones[kept][:, used], sizes[kept])
            return BernoulliScorer(threshold, used, *prior, columns=columns)

        if not len(varying(slice(None))):
            warn(
                f"Every row of X is the same once values above binarize={threshold} are ones, so "
                "every score will be 0. Pass features that vary, or a threshold in their range.",
            )
        return learn
