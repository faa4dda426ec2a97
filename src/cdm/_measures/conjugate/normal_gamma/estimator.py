"""The evidence ratio of classes that differ in spread as well as in mean.

Features are centred on the prior's mean and divided by ``sqrt(2 rate)``. A set of n rows then has
the posterior rate ``1 + scatter + mean^2 kappa n / (kappa + n)``. Items have the columns

``mean``, ``scatter``  ``(m, depth)``; the zero scatter of single rows is held in bytes
``misfit``             the sum of ``(shape + n / 2) log(posterior rate)``
``reach``              the largest absolute mean
"""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cdm._core.forms.counts import summed_overlaps
from cdm._core.forms.spreads import Spreads
from cdm._engine.blocks import row_blocks
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.projection import centred
from cdm._engine.scores import Compiled, Scores
from cdm._heldout.sampler import row_keys
from cdm._measures.conjugate.estimator import (
    LARGEST,
    ConjugateMeasure,
    check_parameters,
    log_rising,
)
from cdm._measures.conjugate.normal_gamma.fitting import (
    NormalGammaPrior,
    class_moments,
    fit_normal_gamma,
)
from cdm._util.saveable import saved_as
from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, FloatType, Indices, Mask, Rows

_FLOAT32_ROUNDING = 2.0**-24
_FLOAT32_PROMISE = 1e-3
_LARGEST_FLOAT32_SCATTER = 1e30
# The kernel adds up only short runs of features in float32.
_ROUNDINGS_A_SUM = 10


@saved_as("NormalGammaCDM")
class NormalGammaCDM(ConjugateMeasure):
    """Compare items of classes that differ in spread, by priors learnt on other classes.

    In each feature a class has a precision drawn from Gamma(`shape_`, `rate_`), and a mean that
    is normal about `mean_` with `kappa_` times that precision. The tails are Student's, so one
    wild feature cannot decide a pair, and two sets are more alike if they are equally spread.
    Features are independent: decorrelate them first, for example by `GaussianCDM.transform`.

    Parameters
    ----------
    calibrate : "auto" or bool
        Fit a scale and an offset of the scores on held-out classes. With too few classes,
        "auto" warns and True is an error.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    columns_ : ndarray of int
        The columns that varied in training. The others are ignored.
    mean_, kappa_, shape_, rate_ : ndarray of shape (len(columns_),)

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> spreads, y = rng.gamma(2, size=(60, 12)) ** -0.5, np.repeat(np.arange(60), 5)
    >>> X = spreads[y] * (3 * rng.normal(size=(60, 12))[y] + rng.normal(size=(300, 12)))
    >>> measure = cdm.NormalGammaCDM().fit(X[:250], y[:250])
    >>> measure.p_same(X[[250]], X[[251, 255]]).round(1)  # classes that it never saw
    array([[1., 0.]])
    """

    _prior: NormalGammaPrior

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
        n_features = len(values[0])
        return cls._from_prior(NormalGammaPrior(np.arange(n_features), *values), n_features)

    @property
    def columns_(self) -> Indices:
        return np.array(self._fitted_prior().columns)

    @property
    def mean_(self) -> Doubles:
        return np.array(self._fitted_prior().mean)

    @property
    def kappa_(self) -> Doubles:
        return np.array(self._fitted_prior().kappa)

    @property
    def shape_(self) -> Doubles:
        return np.array(self._fitted_prior().shape)

    @property
    def rate_(self) -> Doubles:
        return np.array(self._fitted_prior().rate)

    def _learner(self, rows: Rows, codes: Indices) -> Callable[[Mask], NormalGammaPrior]:
        moments = class_moments(rows, codes)
        if not moments.means.any() and not moments.scatters.any():
            raise ValueError("Every row of X is the same. Pass features that vary.")
        return lambda kept: fit_normal_gamma(moments.of(kept))

    def _row_keys(self, rows: Rows) -> Doubles:
        prior = self._prior
        centre, deviations = np.zeros((2, rows.shape[1]))
        centre[prior.columns], deviations[prior.columns] = prior.mean, np.sqrt(prior.rate)
        return row_keys(rows, centre, deviations)

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        prior = self._prior
        means = centred(rows[:, prior.columns], prior.mean)
        with np.errstate(over="ignore"):
            means /= np.sqrt(2 * prior.rate)
        return self._of_moments(means, np.zeros(means.shape, np.uint8), None)

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        counts = items.counts()
        sizes = np.bincount(owners, counts, n_sets).astype(np.int64)
        means = sum_by_owner(items["mean"], owners, n_sets, counts / sizes[owners])
        about_means = items["scatter"] + counts[:, None] * (items["mean"] - means[owners]) ** 2
        scatters = sum_by_owner(about_means, owners, n_sets, np.ones(len(owners)))
        return self._of_moments(means, scatters, sizes)

    def _of_moments(self, means: Doubles, scatters: Array, sizes: Indices | None) -> Items:
        reach = np.maximum(means.max(axis=1, initial=0), -means.min(axis=1, initial=0))
        if not (reach < LARGEST).all():
            raise ValueError(
                "A row lies so far from the training data that its score overflows float64. "
                "Check the rows for sentinel values and wrong units."
            )
        kappa, misfit = self._prior.kappa, np.empty(len(means))
        for block in row_blocks(*means.shape):
            size = 1 if sizes is None else sizes[block, None]
            growth = scatters[block] + kappa * size / (kappa + size) * means[block] ** 2
            misfit[block] = ((self._prior.shape + size / 2) * np.log1p(growth)).sum(axis=1)
        return Items({"mean": means, "scatter": scatters, "misfit": misfit, "reach": reach}, sizes)

    def _log_evidence(self, items: Items) -> Doubles:
        prior, (distinct, groups) = self._prior, items.size_groups()
        size = distinct[:, None]
        volume = np.log1p(size / prior.kappa) + size * np.log(2 * np.pi * prior.rate)
        constant = (log_rising(prior.shape, size / 2) - volume / 2).sum(axis=1)
        return np.asarray((constant if groups is None else constant[groups]) - items["misfit"])

    def _log_ratios(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        prior, size = self._prior, queries.common_size()
        distinct, groups = entries.size_groups()
        other = distinct[:, None]
        of_means = np.log1p(size * other / (prior.kappa * (prior.kappa + size + other)))
        constant = summed_overlaps(prior.shape, size / 2, distinct / 2) + of_means.sum(axis=1) / 2
        narrow = dtype == FLOAT32 and self._float32_suffices(queries, entries)
        moments = np.stack([queries["mean"], queries["scatter"]], axis=1)
        form = Spreads(
            np.ascontiguousarray(moments, FLOAT32 if narrow else FLOAT64),
            size,
            entries["mean"],
            None if entries.sizes is None else np.asarray(entries["scatter"], FLOAT64),
            entries.sizes,
            prior.kappa,
            prior.shape,
            queries["misfit"],
            entries["misfit"] + (constant if groups is None else constant[groups]),
        )
        return Compiled(form, dtype)

    def _float32_suffices(self, queries: Items, entries: Items) -> bool:
        """Whether logarithms in float32 keep the promised precision, calibration included."""
        size, shape, kappa = queries.common_size(), self._prior.shape, self._prior.kappa
        largest = int(entries.size_groups()[0][-1])
        of_queries = _extremes(queries)
        misfit, reach, scatter = of_queries + entries.remember(
            "extremes", lambda: _extremes(entries)
        )
        # Rounding moves each log by a few units, and by that of the means where they are close.
        # Features that repeat each other all round the same way.
        of_logs = (shape + (size + largest) / 2).sum() * (2 + reach * math.sqrt(size) / 2)
        # The sum is the two misfits and the constant, less the score, which has its own allowance.
        constant = (size * np.log1p(largest / shape) + np.log1p(size / kappa)).sum() / 2
        of_sum = (misfit + constant) * _ROUNDINGS_A_SUM
        gain = 1 if self._calibration is None else self._calibration.scales.max()
        error = gain * _FLOAT32_ROUNDING * (of_logs + of_sum)
        return bool(error <= _FLOAT32_PROMISE and scatter < _LARGEST_FLOAT32_SCATTER)


def _extremes(items: Items) -> Doubles:
    return np.array([items[name].max(initial=0) for name in ("misfit", "reach", "scatter")])
