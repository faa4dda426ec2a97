"""The evidence ratio of classes that differ in spread as well as in mean.

Features are centred on the prior's mean and divided by ``sqrt(2 rate)``. A set of n rows then has
the posterior rate ``1 + scatter + mean^2 kappa n / (kappa + n)``. Items have the columns

``mean``, ``scatter``  ``(m, depth)``; the zero scatter of single rows is held in bytes
``misfit``             the sum of ``(shape + n / 2) log(posterior rate)``
``reach``              the largest absolute mean
"""

import math

import numpy as np

from cdm._base.scorer import EvidenceScorer
from cdm._core.forms.counts import summed_overlaps
from cdm._core.forms.spreads import Spreads
from cdm._engine.blocks import row_blocks
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.projection import centred
from cdm._engine.scores import Compiled, Scores
from cdm._heldout.sampler import row_keys
from cdm._measures.conjugate.numerics import LARGEST, log_rising
from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, FloatType, Indices, Rows

_FLOAT32_ROUNDING = 2.0**-24
_FLOAT32_PROMISE = 1e-3
_LARGEST_FLOAT32_SCATTER = 1e30
# The kernel adds up only short runs of features in float32.
_ROUNDINGS_A_SUM = 10


class NormalGammaScorer(EvidenceScorer):
    """Precision ~ Gamma(shape, rate) and class mean ~ Normal(mean, 1 / (kappa * precision))."""

    used: Indices
    """The columns that the model reads. The other fields have a value for each."""
    mean: Doubles
    kappa: Doubles
    shape: Doubles
    rate: Doubles

    def keys(self, rows: Rows) -> Doubles:
        centre, deviations = np.zeros((2, rows.shape[1]))
        centre[self.used], deviations[self.used] = self.mean, np.sqrt(self.rate)
        return row_keys(rows, centre, deviations)

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        means = centred(rows[:, self.used], self.mean)
        with np.errstate(over="ignore"):
            means /= np.sqrt(2 * self.rate)
        return self._of_moments(means, np.zeros(means.shape, np.uint8), None)

    @property
    def sums(self) -> tuple[str, ...] | None:
        return ("scatter",)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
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
        kappa, misfit = self.kappa, np.empty(len(means))
        for block in row_blocks(*means.shape):
            size = 1 if sizes is None else sizes[block, None]
            growth = scatters[block] + kappa * size / (kappa + size) * means[block] ** 2
            misfit[block] = ((self.shape + size / 2) * np.log1p(growth)).sum(axis=1)
        return Items({"mean": means, "scatter": scatters, "misfit": misfit, "reach": reach}, sizes)

    def log_evidence(self, items: Items) -> Doubles:
        distinct, groups = items.size_groups()
        size = distinct[:, None]
        volume = np.log1p(size / self.kappa) + size * np.log(2 * np.pi * self.rate)
        constant = (log_rising(self.shape, size / 2) - volume / 2).sum(axis=1)
        return np.asarray((constant if groups is None else constant[groups]) - items["misfit"])

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        size = queries.common_size()
        distinct, groups = entries.size_groups()
        other = distinct[:, None]
        of_means = np.log1p(size * other / (self.kappa * (self.kappa + size + other)))
        constant = summed_overlaps(self.shape, size / 2, distinct / 2) + of_means.sum(axis=1) / 2
        narrow = dtype == FLOAT32 and self._float32_suffices(queries, entries)
        moments = np.stack([queries["mean"], queries["scatter"]], axis=1)
        form = Spreads(
            np.ascontiguousarray(moments, FLOAT32 if narrow else FLOAT64),
            size,
            entries["mean"],
            None if entries.sizes is None else np.asarray(entries["scatter"], FLOAT64),
            entries.sizes,
            self.kappa,
            self.shape,
            queries["misfit"],
            entries["misfit"] + (constant if groups is None else constant[groups]),
        )
        return Compiled(form, dtype)

    def _float32_suffices(self, queries: Items, entries: Items) -> bool:
        """Whether logarithms in float32 keep the promised precision, calibration included."""
        size, shape, kappa = queries.common_size(), self.shape, self.kappa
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
        error = self.gain * _FLOAT32_ROUNDING * (of_logs + of_sum)
        return bool(error <= _FLOAT32_PROMISE and scatter < _LARGEST_FLOAT32_SCATTER)


def _extremes(items: Items) -> Doubles:
    return np.array([items[name].max(initial=0) for name in ("misfit", "reach", "scatter")])
