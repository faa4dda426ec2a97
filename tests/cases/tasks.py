import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import cdm

from cases import Case
from support.data import classes


def few_classes():
    X, y = classes(n_classes=4, size=40)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


def band(X):
    return np.floor(np.asarray(X, float)[:, 0])


def side(X):
    X = np.asarray(X, float)
    return np.where(X[:, 1] > X[:, 2], "left", "right")


def height(X):
    return np.asarray(X, float)[:, -1]


def two_classes(X):
    return softmax(np.asarray(X, float)[:, :2] / 4, axis=1)


def three_classes(X):
    return softmax(np.asarray(X, float)[:, 1:4] / 4, axis=1)


COSTS = [[0, 1, 5], [2, 0, 1], [9, 3, 0]]
MIXED = [band, height, three_classes, side]

CASES = [
    Case("task-integers", lambda: cdm.TaskCDM([band]), saves=False),
    Case("task-strings", lambda: cdm.TaskCDM([band, side], weights=[2, 1]), saves=False),
    Case("task-values", lambda: cdm.TaskCDM([band, height], loss="squared"), saves=False),
    Case("task-probabilities", lambda: cdm.TaskCDM([two_classes, three_classes]), saves=False),
    Case(
        "task-mixed", lambda: cdm.TaskCDM(MIXED, loss=[None, "squared", COSTS, None]), saves=False
    ),
    Case("posterior", cdm.PosteriorCDM, few_classes),
    Case("posterior-difference", lambda: cdm.PosteriorCDM(form="difference"), few_classes),
    Case(
        "posterior-logistic",
        lambda: cdm.PosteriorCDM(LogisticRegression(solver="newton-cholesky", tol=1e-10)),
        few_classes,
        dense=False,
        saves=False,
    ),
]
