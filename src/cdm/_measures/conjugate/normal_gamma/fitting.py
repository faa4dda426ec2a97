"""Empirical Bayes for a Normal-Gamma prior on each class's mean and precision of each feature."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, polygamma

from cdm._engine.blocks import row_blocks
from cdm._engine.items import sum_by_owner
from cdm._measures.conjugate.normal_gamma.scorer import NormalGammaScorer
from cdm._util.columns import Columns
from cdm._util.types import Array, Doubles, Indices, Mask
from cdm._util.warn import warn

# A class with no scatter has unbounded evidence. These floors on its variance are shares of the
# pooled variance within classes, and of the total variance.
_LEAST_SHARE_OF_WITHIN = 1e-2
_LEAST_SHARE_OF_TOTAL = 1e-8
# Classes that do not differ in mean have their maximum at infinite kappa: a weak pull on its log.
_PULL_ON_LOG_KAPPA = 0.05
# Classes that do not differ in spread have theirs at infinite shape: a weak prior on its log.
_LOG_SHAPE_MEAN, _LOG_SHAPE_VARIANCE = np.log(5), 4.0
_TOLERANCE = 1e-7
_MOST_ROUNDS = 500


@dataclass(frozen=True)
class ClassMoments:
    """The size of each class, and ``(n_classes, n_features)`` moments about one row."""

    origin: Doubles
    sizes: Indices
    means: Doubles
    scatters: Doubles

    def of(self, kept: Mask) -> "ClassMoments":
        return ClassMoments(self.origin, self.sizes[kept], self.means[kept], self.scatters[kept])


def class_moments(rows: Array, codes: Indices) -> ClassMoments:
    """Two passes in blocks. A constant column gives exact zeros."""
    sizes, origin = np.bincount(codes), rows[0].astype(np.float64)
    means, scatters = np.zeros((2, len(sizes), rows.shape[1]))

    def add(target: Doubles, values: Doubles, owners: Indices) -> None:
        present, local = np.unique(owners, return_inverse=True)
        target[present] += sum_by_owner(values, local, len(present), np.ones(len(local)))

    with np.errstate(over="ignore", invalid="ignore"):
        for block in row_blocks(*rows.shape):
            add(means, rows[block] - origin, codes[block])
        means /= sizes[:, None]
        for block in row_blocks(*rows.shape):
            add(scatters, (rows[block] - origin - means[codes[block]]) ** 2, codes[block])
        spread = scatters.sum(axis=0) + (means**2).sum(axis=0)
    varying = rows.min(axis=0) != rows.max(axis=0)
    if (extreme := varying & ~((spread > 1e-250) & (spread < 1e250))).any():
        raise ValueError(
            f"Column {extreme.argmax()} of X varies too much or too little for its variance to be "
            "computed in float64. Rescale it."
        )
    return ClassMoments(origin, sizes, means, scatters)


def fit_normal_gamma(moments: ClassMoments, given: Columns) -> NormalGammaScorer:
    """Maximise the evidence of the classes, for each column that varies among them."""
    sizes = moments.sizes[:, None].astype(np.float64)
    centre = moments.means.mean(axis=0)
    total = (moments.scatters + sizes * (moments.means - centre) ** 2).sum(axis=0) / sizes.sum()
    # A column that varies only in classes left out is constant here but for rounding.
    columns = np.flatnonzero(total > 1e-24 * centre**2)
    centre, total, scatters = centre[columns], total[columns], moments.scatters[:, columns]
    within = scatters.sum(axis=0) / (sizes - 1).sum()
    floor = _LEAST_SHARE_OF_WITHIN * within + _LEAST_SHARE_OF_TOTAL * total
    unit = within + floor
    mean, log_ratio, log_shape, log_rate = _maximise(
        sizes,
        (moments.means[:, columns] - centre) / np.sqrt(unit),
        np.maximum(scatters, (sizes - 1) * floor) / unit,
    )
    return NormalGammaScorer(
        columns,
        moments.origin[columns] + (centre + mean * np.sqrt(unit)),
        np.exp(-log_ratio),
        np.exp(log_shape),
        np.exp(log_rate) * unit,
        columns=given,
    )


def _maximise(sizes: Doubles, means: Doubles, scatters: Doubles) -> Doubles:
    """Fisher scoring of mean, -log kappa, log shape and log rate, until each feature settles."""
    values = np.zeros((4, means.shape[1]))
    values[1] = np.log(means.var(axis=0) + 0.1)
    values[2:] = _LOG_SHAPE_MEAN
    previous, pace = np.zeros_like(values), np.ones(means.shape[1])
    active = np.arange(means.shape[1])
    for _ in range(_MOST_ROUNDS):
        step = _scoring_step(values[:, active], sizes, means[:, active], scatters[:, active])
        # The mean's step in deviations of the class means, to be comparable with the logs.
        scaled, last = step.copy(), previous[:, active]
        scaled[0] /= np.sqrt(1 + np.exp(values[1, active]))
        # Where the model is wrong, expected curvature can be too low, and steps swing to and fro.
        swings = (scaled * last).sum(axis=0) < -0.5 * (last**2).sum(axis=0)
        pace[active] = np.minimum(pace[active] * np.where(swings, 0.5, 1.1), 1)
        values[:, active] += pace[active] * step
        previous[:, active] = scaled
        active = active[np.abs(scaled).max(axis=0) > _TOLERANCE]
        if not len(active):
            return values
    warn(
        f"The prior of {len(active)} features had not converged after {_MOST_ROUNDS} steps. "
        "Check them for outliers and for values that repeat within classes.",
        "ConvergenceWarning",
    )
    return values


def _scoring_step(values: Doubles, sizes: Doubles, means: Doubles, scatters: Doubles) -> Doubles:
    mean, (ratio, shape, rate) = values[0], np.exp(values[1:])
    # A class mean has variance 1 / (weights * precision).
    weights, gaps = 1 / (ratio + 1 / sizes), means - mean
    growth = (scatters + weights * gaps**2) / (2 * rate)
    precisions = (shape + sizes / 2) / (rate * (1 + growth))
    pull = weights * precisions
    mean_step = (pull * gaps).sum(axis=0) / pull.sum(axis=0)

    distinct, repeats = np.unique(sizes, return_counts=True)
    halves = distinct[:, None] / 2
    by_ratio = ratio * (weights * (pull * gaps**2 - 1)).sum(axis=0) / 2
    by_shape = repeats @ (digamma(shape + halves) - digamma(shape)) - np.log1p(growth).sum(axis=0)
    gradient = [
        by_ratio + _PULL_ON_LOG_KAPPA,
        shape * by_shape - (values[2] - _LOG_SHAPE_MEAN) / _LOG_SHAPE_VARIANCE,
        len(sizes) * shape - rate * precisions.sum(axis=0),
    ]
    curvature = _information(ratio, shape, halves, repeats)
    # As the ratio nears zero its information vanishes, and the log's own curvature is what is left.
    curvature[:, 0, 0] += np.abs(by_ratio) + _PULL_ON_LOG_KAPPA
    curvature[:, 1, 1] += 1 / _LOG_SHAPE_VARIANCE
    steps = np.linalg.solve(curvature, np.transpose(gradient)[..., None])[..., 0].T
    return np.vstack([mean_step, steps / np.maximum(np.abs(steps).max(axis=0), 1)])


def _information(ratio: Doubles, shape: Doubles, halves: Doubles, repeats: Indices) -> Doubles:
    """Fisher's, ``(n_features, 3, 3)``, about the three logs. A class is a multivariate t."""
    share, posterior = ratio / (ratio + 0.5 / halves), shape + halves
    ratio_ratio = share**2 * (posterior - 0.5) / (2 * (posterior + 1))
    ratio_shape = -share * shape / (2 * posterior)
    ratio_rate = share * shape / (2 * (posterior + 1))
    shape_shape = shape**2 * (polygamma(1, shape) - polygamma(1, posterior))
    shape_rate = -shape * halves / posterior
    rate_rate = shape * halves / (posterior + 1)
    by_size = [
        [ratio_ratio, ratio_shape, ratio_rate],
        [ratio_shape, shape_shape, shape_rate],
        [ratio_rate, shape_rate, rate_rate],
    ]
    return np.asarray(np.einsum("s,ijsf->fij", repeats, np.array(by_size)))
