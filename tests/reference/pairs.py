"""The quadratic score of a pair and its balanced logistic loss, one pair at a time."""

import numpy as np


def score(x, y, cross, own, linear, constant):
    return x @ cross @ y + x @ own @ x + y @ own @ y + linear @ (x + y) + constant


def loss_and_gradient(X, pairs, same, cross, own, linear, constant):
    """The mean loss of the matches and that of the others, averaged; and its four derivatives."""
    loss, gradient = 0.0, [0.0, 0.0, 0.0, 0.0]
    for (i, j), matched in zip(pairs, same, strict=True):
        x, y, sign = X[i], X[j], -1 if matched else 1
        weight = 1 / (2 * list(same).count(matched))
        margin = sign * score(x, y, cross, own, linear, constant)
        loss += weight * np.logaddexp(0, margin)
        slope = weight * sign * np.exp(-np.logaddexp(0, -margin))
        features = (np.outer(x, y) + np.outer(y, x)) / 2, np.outer(x, x) + np.outer(y, y), x + y, 1
        gradient = [sum_ + slope * part for sum_, part in zip(gradient, features, strict=True)]
    return loss, gradient
