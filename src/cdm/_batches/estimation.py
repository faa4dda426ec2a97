"""Fitting class means, style and noise, with shrinkage chosen on batches that were left out."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cdm._batches.model import StyleModel
from cdm._heldout.sampler import Sampler, positions_in_class, row_keys
from cdm._measures.gaussian.estimate import Estimate, estimate_covariances
from cdm._measures.gaussian.shrinkage import Shrinkage, in_mixed_units, shrunk_model, shrunk_psi
from cdm._measures.gaussian.statistics import class_statistics, class_sums
from cdm._util.progress import Advance
from cdm._util.types import Array, Doubles, Indices

# Strongest first, so that a tie goes to the simpler model.
_NOISE_GRID = (0.95, 0.7, 0.4, 0.15, 0.03, 1e-6)
_STYLE_GRID = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0)
_FALLBACK = (0.4, 0.2)
# This share of the spread of the classes is counted as noise, so that a direction in which they
# differ without any noise is kept.
_NOISE_FLOOR = 1e-10
# Bounds on the cost of choosing.
_MOST_TRAINING_ROWS = 10_000
_MOST_SCORED_ROWS = 1600
_MOST_SCORED_ROWS_A_BATCH = 100
_MOST_SCORING_WORK = 2e7
_TRIAL_WIDTH = 32
_FEW_COLUMNS = 200


@dataclass(frozen=True)
class _Parts:
    """Class means, and the covariances of noise (within batches) and style (between them)."""

    means: Doubles
    estimate: Estimate

    def model(self, shrinkage: tuple[float, float], prior: Doubles) -> StyleModel:
        basis = shrunk_model(
            self.estimate, Shrinkage(*shrinkage, in_mixed_units(self.estimate)), None
        )
        means = self.means + basis.mean
        return StyleModel(replace(basis, mean=means.mean(axis=0)), means, prior)


def fit_style(
    X: Array,
    codes: Indices,
    batches: Indices,
    prior: Doubles,
    shrinkage: str | tuple[float, float],
    advance: Advance,
) -> tuple[StyleModel, tuple[float, float]]:
    """Return the model and its shrinkage. Classes and batches are numbered without gaps."""
    rows = np.asarray(X, np.float64)
    varying = (rows != rows[0]).any(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        deviations = rows.std(axis=0) * varying
    if not varying.any():
        raise ValueError("Every row of X is the same. Pass features that vary.")
    if (extreme := varying & ~((deviations > 1e-130) & (deviations < 1e130))).any():
        raise ValueError(
            f"Column {extreme.argmax()} of X is on too extreme a scale for float64. Rescale it."
        )
    parts = _estimate(rows, codes, batches, "em")
    if parts is None:
        raise ValueError(
            "The classes in y and the batches explain X exactly, so nothing shows the noise. "
            "Pass more rows for each class, in batches of more than one row."
        )
    if isinstance(shrinkage, str):
        keys = row_keys(rows, rows.mean(axis=0), deviations)
        shrinkage = _choose(rows, codes, batches, prior, keys, advance)
    return parts.model(shrinkage, prior), shrinkage


def _estimate(rows: Doubles, codes: Indices, batches: Indices, method: str) -> _Parts | None:
    """None if no degree of freedom is left for the noise."""
    origin, sizes = rows[0], np.bincount(batches)
    residuals = rows - origin
    means, n_contrasts = _class_means(residuals, codes, batches)
    degrees, varying = len(rows) - len(sizes), residuals.any(axis=0)
    if degrees <= n_contrasts or not varying.any():
        return None
    residuals -= means[codes]
    statistics = class_statistics(residuals, batches, len(sizes))
    floor = (means - means.mean(axis=0)) * np.sqrt(_NOISE_FLOOR * degrees / len(means))
    # The means were fitted to these rows, which makes the residuals too small.
    inflation = degrees / (degrees - n_contrasts)
    if len(statistics.scatter) + len(floor) < rows.shape[1]:
        scatter = np.vstack([statistics.scatter * np.sqrt(inflation), floor])
    else:
        scatter = statistics.square_scatter() * inflation + floor.T @ floor
    statistics = replace(statistics, scatter=scatter, varying=varying)
    return _Parts(means + origin, estimate_covariances(statistics, method)[0])


def _class_means(rows: Doubles, codes: Indices, batches: Indices) -> tuple[Doubles, int]:
    """Least squares with a free offset a batch; also the number of contrasts that it fixes."""
    counts = sparse.csr_array((np.ones(len(codes)), (batches, codes)))
    sizes, n_classes = np.bincount(batches), counts.shape[1]
    shares = sparse.diags_array(1 / sizes) @ counts
    batch_means = class_sums(rows, batches, len(sizes)) / sizes[:, None]
    links = (counts.T @ shares).toarray()
    n_groups, groups = connected_components(links > 0, directed=False)
    # Batches fix only the differences within a group of linked classes. The last term sets each
    # group's sum to zero; then the groups are placed so that their styles average zero.
    normal = np.diag(np.bincount(codes)) - links + (groups[:, None] == groups)
    means = np.linalg.solve(normal, class_sums(rows, codes, n_classes) - counts.T @ batch_means)
    batch_groups = np.empty(len(sizes), np.int64)
    batch_groups[batches] = groups[codes]
    offsets = class_sums(batch_means - shares @ means, batch_groups, n_groups)
    return means + (offsets / np.bincount(batch_groups)[:, None])[groups], n_classes - n_groups


def _choose(
    rows: Doubles, codes: Indices, batches: Indices, prior: Doubles, keys: Doubles, advance: Advance
) -> tuple[float, float]:
    """The shrinkage with the lowest Brier score on batches, or failing those rows, left out."""
    # Two batches cannot spare one and still show a style.
    sampler = Sampler(batches if batches.max() > 1 else np.arange(len(rows)), keys)
    order, units = sampler.order, sampler.ranks()[sampler.order]
    n_units = int(units[-1]) + 1
    places = positions_in_class(units)
    quota = max(_MOST_SCORED_ROWS_A_BATCH, _MOST_TRAINING_ROWS // n_units)

    n_folds = min(n_units, 8 if rows.shape[1] <= _FEW_COLUMNS else 3)
    affordable = _MOST_SCORING_WORK / (len(prior) * rows.shape[1])
    n_scored = int(np.clip(affordable, 200, _MOST_SCORED_ROWS)) // n_folds
    losses = np.zeros((len(_NOISE_GRID), len(_STYLE_GRID)))
    judged = False
    for fold in range(n_folds):
        held = units % n_folds == fold
        training = order[~held & (places < quota)][:_MOST_TRAINING_ROWS]
        seen, training_codes = np.unique(codes[training], return_inverse=True)
        scored = order[held & (places < _MOST_SCORED_ROWS_A_BATCH) & np.isin(codes[order], seen)]
        scored = scored[:n_scored]
        parts = _estimate(rows[training], training_codes, _renumbered(batches[training]), "moments")
        if parts is not None and len(scored) and prior[seen].any():
            truth = np.searchsorted(seen, codes[scored])
            losses += _brier_scores(parts, prior[seen], rows[scored], truth, batches[scored])
            judged = True
        advance(1)
    if not judged:
        return _FALLBACK
    return list(product(_NOISE_GRID, _STYLE_GRID))[int(losses.round(9).argmin())]


def _brier_scores(
    parts: _Parts, prior: Doubles, rows: Doubles, truth: Indices, batches: Indices
) -> Doubles:
    losses = np.empty((len(_NOISE_GRID), len(_STYLE_GRID)))
    unknown = np.full(len(rows), -1)
    for i, noise in enumerate(_NOISE_GRID):
        model = parts.model((noise, 0.0), prior)
        whitened = model.whitened(rows)
        for j, style in enumerate(_STYLE_GRID):
            if j and not model.basis.psi.any():
                losses[i, j] = losses[i, 0]
                continue
            psi = shrunk_psi(model.basis.psi, Shrinkage(between=style), None)
            flattened = replace(model, basis=replace(model.basis, psi=psi))
            errors = flattened.together(whitened, batches, unknown, _TRIAL_WIDTH)
            errors[np.arange(len(rows)), truth] -= 1
            losses[i, j] = np.square(errors).sum()
    return losses


def _renumbered(codes: Indices) -> Indices:
    return np.unique(codes, return_inverse=True)[1]
