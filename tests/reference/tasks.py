"""Minka's sections 1 and 2, as they are written."""

import math

import numpy as np


def zero_one(predicted, true):
    return float(predicted != true)


def squared(predicted, true):
    return float(predicted - true) ** 2


def from_matrix(matrix):
    return lambda predicted, true: float(matrix[predicted][true])


def certain(label):
    """A hard label as a distribution."""
    return {label: 1.0}


def distance(query, neighbour, losses, weights):
    """Eq. 4. An item has, for each task, a dict from classes to their probabilities."""
    total = 0.0
    for truths, predictions, loss, weight in zip(query, neighbour, losses, weights, strict=True):
        for a, chance_of_a in predictions.items():
            for b, chance_of_b in truths.items():
                total += weight * loss(a, b) * chance_of_a * chance_of_b
    return total / sum(weights)


def distances(queries, neighbours, losses, weights):
    table = [[distance(q, n, losses, weights) for n in neighbours] for q in queries]
    return np.reshape(table, (len(queries), len(neighbours)))


def difference(query, neighbour):
    """Short and Fukunaga's distance, as a root mean square over the tasks."""
    gaps = [p[c] - q[c] for p, q in zip(query, neighbour, strict=True) for c in p]
    return math.sqrt(sum(gap**2 for gap in gaps) / len(query))


def gaussian_posterior(X, y, x):
    """Eqs. 7 and 8, with maximum-likelihood means, covariance and class shares."""
    means = {c: X[y == c].mean(axis=0) for c in sorted(set(y.tolist()))}
    V = sum(np.outer(row - means[c], row - means[c]) for row, c in zip(X, y, strict=True)) / len(y)
    log_joint = {
        c: math.log(np.mean(y == c)) - (x - m) @ np.linalg.solve(V, x - m) / 2
        for c, m in means.items()
    }
    joint = {c: math.exp(value - max(log_joint.values())) for c, value in log_joint.items()}
    return {c: value / sum(joint.values()) for c, value in joint.items()}
