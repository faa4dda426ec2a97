"""For each fold, the covariances estimated without its classes, and its rows to score."""

from dataclasses import dataclass, field, replace

import numpy as np

from cdm._heldout.sampler import Fold, Sampler, positions_in_class, row_keys, rows_a_class
from cdm._measures.gaussian.estimate import Estimate, estimate_covariances
from cdm._measures.gaussian.model import NULL
from cdm._measures.gaussian.shrinkage import Frame
from cdm._measures.gaussian.statistics import MAX_SQUARE, ClassStatistics, class_statistics
from cdm._util.progress import Advance
from cdm._util.types import Array, Doubles, Indices

# Each fold of wide rows costs several large decompositions, and two folds of many classes suffice.
_WIDE, _CLASSES_FOR_TWO_FOLDS = 512, 100


@dataclass(frozen=True)
class Split:
    """One fold, ready to be scored by models that never saw its classes."""

    fold: Fold
    rows: Doubles
    """The values of ``fold.rows``."""
    estimate: Estimate
    frames: dict[bool, Frame] = field(default_factory=dict)
    """Those that the choice of settings made, by ``standardise``, for the calibration to reuse."""


def make_splits(
    statistics: ClassStatistics, X: Array, codes: Indices, method: str, advance: Advance
) -> list[Split]:
    """Hold out classes of `X`, which is all or a sample of the rows behind `statistics`."""
    if len(codes) == 0:
        return []
    deviations = np.sqrt(statistics.variances()) * statistics.varying
    keys = row_keys(X, statistics.centre(), deviations)
    n_sampled, n_classes = len(np.unique(codes)), np.count_nonzero(statistics.sizes)
    if len(codes) < statistics.sizes.sum() and 4 * n_sampled > n_classes:
        # Unsampled rows of a held-out class cannot be taken out of the pooled scatter. Among few
        # classes they would flatter the model, so the folds then learn from the sample alone.
        statistics = class_statistics(X, codes, len(statistics.sizes))
    splits = []
    costly = np.count_nonzero(statistics.varying) > _WIDE and n_sampled >= _CLASSES_FOR_TWO_FOLDS
    for fold in list(Sampler(codes, keys).folds())[: 2 if costly else None]:
        held = np.isin(codes, fold.classes)
        if statistics.factored:
            rows = _bounded_rows(np.flatnonzero(~held), codes, keys)
            training = class_statistics(X, codes, len(statistics.sizes), rows)
        else:
            training = _without(statistics, X, codes, np.flatnonzero(held))
        if training.varying.any():
            # The closed form is near enough to EM's answer to rank settings and to calibrate.
            estimate, _ = estimate_covariances(training, "moments" if method == "em" else method)
            splits.append(Split(fold, np.asarray(X[fold.rows], dtype=np.float64), estimate))
        advance(1)
    return splits


def _bounded_rows(rows: Indices, codes: Indices, keys: Doubles) -> Indices:
    """Thin the classes of wide data, whose cost is cubic in the number of rows."""
    rows = rows[np.argsort(np.sin(1e3 * keys[rows]), kind="stable")]
    quota = rows_a_class(np.bincount(codes[rows]), MAX_SQUARE, MAX_SQUARE)
    return rows[positions_in_class(codes[rows]) < quota]


def _without(
    statistics: ClassStatistics, X: Array, codes: Indices, rows: Indices
) -> ClassStatistics:
    """Remove the classes of `rows`, at the cost of reading those rows alone."""
    classes = np.unique(codes[rows])
    removed = class_statistics(X, np.searchsorted(classes, codes), len(classes), rows)
    sizes = statistics.sizes.copy()
    sizes[classes] = 0
    scatter = statistics.scatter - removed.square_scatter()
    # Unsampled rows of the removed classes stay in the scatter; this keeps its scale right.
    left_in = int(statistics.sizes[classes].sum()) - len(rows)
    degrees = int(sizes.sum()) - np.count_nonzero(sizes)
    scatter *= degrees / (degrees + left_in)
    rest = ClassStatistics(sizes, statistics.means, scatter, statistics.varying)
    varying = statistics.varying & (rest.variances() > NULL * statistics.variances())
    return replace(rest, varying=varying)
