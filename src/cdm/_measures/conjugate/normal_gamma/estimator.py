"""Classes that differ in spread, under priors that are learnt from classes."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cdm._measures.conjugate.estimator import ConjugateMeasure, check_parameters
from cdm._measures.conjugate.normal_gamma.fitting import class_moments, fit_normal_gamma
from cdm._measures.conjugate.normal_gamma.scorer import NormalGammaScorer
from cdm._util.columns import Columns
from cdm._util.types import Doubles, Indices, Mask, Rows


class NormalGammaCDM(ConjugateMeasure[NormalGammaScorer]):
    """Compare items of classes that differ in spread, by priors learnt on other classes.

    In each feature a class has a precision drawn from Gamma(`shape_`, `rate_`), and a mean that
    is normal about `mean_` with `kappa_` times that precision. The tails are Student's, so one
    wild feature cannot decide a pair, and two sets are more alike if they are equally spread.
    Features are independent: decorrelate them first, for example by `GaussianCDM.transform`.

    Parameters
    ----------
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
    mean_, kappa_, shape_, rate_ : ndarray of shape (len(columns_),)
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> spreads, y = rng.gamma(2, size=(60, 12)) ** -0.5, np.repeat(np.arange(60), 5)
    >>> X = spreads[y] * (3 * rng.normal(size=(60, 12))[y] + rng.normal(size=(300, 12)))
    >>> measure = cdm.NormalGammaCDM().fit(X[:250], y[:250])
    >>> measure.p_same(X[[250]], X[[251, 255]]).round(1)  # classes that it never saw
    array([[0.9, 0. ]])
    """

    _continuous = True

    @classmethod
    def from_params(
        cls, mean: ArrayLike, kappa: ArrayLike, shape: ArrayLike, rate: ArrayLike
    ) -> Self:
        """The exact, uncalibrated measure of a known prior, ready to use.

        Parameters
        ----------
        mean, kappa, shape, rate : array-like of shape (n_features,)
            All but ``mean`` are positive. Up to three of them may be numbers.

        Examples
        --------
        >>> measure = cdm.NormalGammaCDM.from_params([0], kappa=0.1, shape=2, rate=2)
        >>> measure.p_same([[1]], [[1], [9]]).round(2)
        array([[0.74, 0.04]])
        """
        values = check_parameters(mean=mean, kappa=kappa, shape=shape, rate=rate, signed=("mean",))
        used, columns = np.arange(len(values[0])), Columns(cls.__name__, len(values[0]))
        return cls._from_scorer(NormalGammaScorer(used, *values, columns=columns))

    @property
    def columns_(self) -> Indices:
        return np.array(self._fitted_record().used)

    @property
    def mean_(self) -> Doubles:
        return np.array(self._fitted_record().mean)

    @property
    def kappa_(self) -> Doubles:
        return np.array(self._fitted_record().kappa)

    @property
    def shape_(self) -> Doubles:
        return np.array(self._fitted_record().shape)

    @property
    def rate_(self) -> Doubles:
        return np.array(self._fitted_record().rate)

    def _learner(
        self, rows: Rows, codes: Indices, columns: Columns
    ) -> Callable[[Mask], NormalGammaScorer]:
        moments = class_moments(rows, codes)
        if not moments.means.any() and not moments.scatters.any():
            raise ValueError("Every row of X is the same. Pass features that vary.")
        return lambda kept: fit_normal_gamma(moments.of(kept), columns)
