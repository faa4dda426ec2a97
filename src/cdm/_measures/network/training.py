"""Training the network: a supervised contrastive loss (Khosla et al. 2020), by AdamW."""

import numpy as np

from cdm._measures.network.maps import Network, Scaling
from cdm._util.progress import Advance
from cdm._util.types import Array, Floats, Indices

_CLASSES_A_BATCH, _ROWS_A_BATCH = 64, 256
_TEMPERATURE = 0.1
_LEARNING_RATE, _DECAY = 3e-3, 0.05
_DROPOUT, _LEAST_COLUMNS_FOR_DROPOUT = 0.1, 60


def loss_and_gradients(
    weights: list[Floats], batch: Floats, codes: Indices
) -> tuple[float, list[Floats]]:
    """Each row must pick its classmates out of the batch, by the cosine of the outputs."""
    hidden, bias, output = weights
    units = np.maximum(batch @ hidden.T + bias, 0)
    features = units @ output.T
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features) + 1e-12)[:, None]
    features /= lengths
    logits = (features @ np.ascontiguousarray(features.T) - 1) / _TEMPERATURE
    chances, wanted = np.exp(logits), (codes[:, None] == codes).astype(batch.dtype)
    np.fill_diagonal(chances, 0)
    np.fill_diagonal(wanted, 0)
    totals, n_mates = chances.sum(axis=1, keepdims=True), wanted.sum(axis=1, keepdims=True)
    shares = ((n_mates > 0) / max(np.count_nonzero(n_mates), 1)).astype(batch.dtype)
    wanted *= shares / np.maximum(n_mates, 1)
    loss = float(np.vdot(shares, np.log(totals)) - np.vdot(wanted, logits))
    by_logit = chances * (shares / totals) - wanted
    by_feature = (by_logit @ features + by_logit.T @ features) / _TEMPERATURE
    by_feature -= features * np.einsum("ij,ij->i", by_feature, features)[:, None]
    by_feature /= lengths
    by_unit = (by_feature @ output) * (units > 0)
    return loss, [by_unit.T @ batch, by_unit.sum(axis=0), by_feature.T @ units]


def trained_network(
    rows: Array, sizes: Indices, n_steps: int, seed: int, advance: Advance
) -> Network:
    """``rows`` come class by class, so many of each."""
    rng, scaling = np.random.default_rng(seed), Scaling.of(rows)
    inputs, depth = scaling(rows).astype(np.float32), int(np.count_nonzero(scaling.factors))
    n_units, n_outputs = (512, 128) if depth > _LEAST_COLUMNS_FOR_DROPOUT else (192, 48)
    weights = [
        np.zeros(shape, np.float32)
        for shape in [(n_units, rows.shape[1]), n_units, (n_outputs, n_units)]
    ]
    weights[0][:, scaling.factors > 0] = rng.uniform(-1, 1, (n_units, depth)) / np.sqrt(depth)
    weights[1][:] = rng.uniform(-1, 1, n_units) / np.sqrt(depth)
    weights[2][:] = rng.uniform(-1, 1, (n_outputs, n_units)) / np.sqrt(n_units)
    moments = [np.zeros((2, *weight.shape), np.float32) for weight in weights]
    # One large mask, read from a random row on, is far cheaper than a new one each step.
    masks = np.ones((4 * _ROWS_A_BATCH, rows.shape[1]), np.float32)
    if depth > _LEAST_COLUMNS_FOR_DROPOUT:
        masks[:, scaling.factors > 0] = (rng.random((len(masks), depth)) > _DROPOUT) / (
            1 - _DROPOUT
        )
    starts, n_classes = np.cumsum(sizes) - sizes, min(_CLASSES_A_BATCH, len(sizes))
    for step in range(1, n_steps + 1):
        classes = rng.choice(len(sizes), n_classes, replace=False)
        codes, turns = np.nonzero(np.arange(_ROWS_A_BATCH // n_classes) < sizes[classes, None])
        # Evenly spaced from a random row on, so that none comes twice.
        own = sizes[classes][codes]
        strides = np.maximum(own // (_ROWS_A_BATCH // n_classes), 1)
        places = rng.integers(sizes[classes])[codes] + turns * strides + rng.integers(strides)
        batch = inputs[starts[classes][codes] + places % own]
        batch *= masks[rng.integers(3 * _ROWS_A_BATCH) :][: len(batch)]
        rate = _LEARNING_RATE * min(step / 20, 1) * (1 - (step - 1) / n_steps)
        for weight, gradient, moment in zip(
            weights, loss_and_gradients(weights, batch, codes)[1], moments, strict=True
        ):
            _adam(weight, gradient, moment, rate, step)
        advance(1)
    return Network(scaling, weights[0], weights[1], weights[2])


def _adam(weight: Floats, gradient: Floats, moments: Floats, rate: float, step: int) -> None:
    """In place, with the gradient's memory as scratch. The moments are kept unnormalised."""
    first, second = moments
    first *= 0.9
    first += gradient
    second *= 0.99
    second += np.square(gradient, out=gradient)
    np.sqrt(second, out=gradient)
    gradient += 1e-7
    np.divide(first, gradient, out=gradient)
    gradient *= rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
    weight *= 1 - rate * _DECAY
    weight -= gradient
