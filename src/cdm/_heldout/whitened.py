"""A quick score of dense rows, to judge their labels by before any model is fitted to them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdm._core.forms.bilinear import Bilinear
from cdm._engine.items import sum_by_owner
from cdm._engine.scores import Compiled
from cdm._heldout.wild_cells import column_extremes
from cdm._heldout.wrong_labels import Comparer
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Array, Floats, Indices

_MOST_COLUMNS = 400


@dataclass(frozen=True)
class _Whitening:
    matrix: Floats
    correlation: float
    """Of two rows of one class."""


def whitened_comparer(rows: Array, codes: Indices, trusted: Indices) -> Comparer:
    """The Gaussian ratio with one psi for all directions. ``trusted`` comes class by class.

    A covariance draws its own wrong rows towards their classes. So the classes are dealt into two
    halves, and each is judged by the other's.
    """
    sample = rows[trusted]
    lows, highs = column_extremes(sample)
    if not len(varying := np.flatnonzero(highs > lows)):
        return lambda some: lambda pairs: np.zeros(len(pairs))
    centre, units = sample.mean(axis=0, dtype=np.float64)[varying], (highs - lows)[varying]
    units *= np.maximum(
        ((sample[:: -(-len(sample) // 512), varying] - centre) / units).std(axis=0), 0.01
    )
    if comparable := np.mean((units / units.max()) ** 2) < 10 * np.median(
        (units / units.max()) ** 2
    ):
        units[:] = (
            units.max()
        )  # As for the Gaussian's target, columns that seem comparable stay so.
    mixing = None
    if len(varying) > _MOST_COLUMNS:
        mixing = np.random.default_rng(0).standard_normal((len(varying), _MOST_COLUMNS), np.float32)

    def reduced(some: Indices) -> Floats:
        scaled = rows[some].take(varying, axis=1) - centre
        scaled /= units
        narrow: Floats = scaled.clip(-1e8, 1e8, out=scaled).astype(np.float32)
        return narrow if mixing is None else narrow @ mixing

    classes, values = np.cumsum(np.diff(codes[trusted], prepend=-1) != 0) - 1, reduced(trusted)
    halves = np.zeros(codes.max() + 1, np.int64)
    halves[codes[trusted]] = classes % 2
    models = [
        _whitening(values[own], classes[own] // 2, comparable)
        for own in (classes % 2 == 1, classes % 2 == 0)
    ]

    def compare(some: Indices) -> Callable[[Indices], Floats]:
        own = values if np.array_equal(some, trusted) else reduced(some)
        features = [own @ model.matrix.astype(np.float32) for model in models]

        def score(pairs: Indices) -> Floats:
            scores = np.empty(len(pairs))
            for half, (model, own) in enumerate(zip(models, features, strict=True)):
                chosen = np.flatnonzero(halves[codes[some[pairs[:, 0]]]] == half)
                bias = np.einsum("ij,ij->i", own, own, dtype=float) * (-model.correlation / 2)
                form = Bilinear(own, own, bias[:, None], bias)
                scores[chosen] = Compiled(form, FLOAT64).at(pairs[chosen], silent)
            return scores

        return score

    return compare


def _whitening(values: Floats, classes: Indices, comparable: bool | np.bool_) -> _Whitening:
    sizes, width = np.bincount(classes), values.shape[1]
    residuals = values - sum_by_owner(values, classes, len(sizes), 1 / sizes[classes])[classes]
    degrees = len(values) - len(sizes)
    within = residuals.T @ residuals / max(degrees, 1)
    if not np.trace(within) > 1e-20:
        return _Whitening(np.eye(width), 1.0)
    shrinkage = min(0.9, 0.02 + 2 * width / (degrees + width))
    noises = within.diagonal()
    target = shrinkage * (
        np.full(width, noises.mean()) if comparable else noises + noises.mean() / 100
    )
    matrix = np.linalg.inv(np.linalg.cholesky((1 - shrinkage) * within + np.diag(target))).T
    noise, total = (np.vdot(m @ matrix, matrix) for m in (within, values.T @ values / len(values)))
    return _Whitening(matrix / np.sqrt(noise), float(max(1 - noise / total, 0.01)))
