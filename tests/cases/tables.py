import numpy as np
import pandas as pd

import cdm

from cases import Case
from support.data import classes


def numbers():
    X, y = classes(n_classes=4, size=30)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


def mixed():
    X, y = numbers()
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(len(y)) % 7 == 0, np.nan, X[:, 0]),
            "weight": X[:, 1],
            "colour": [None if i % 11 == 0 else f"shade {x:.0f}" for i, x in enumerate(X[:, 2])],
            "grade": pd.Categorical(X[:, 3].round()),
            "town": [f"town {rank // 3}" for rank in X[:, 0].argsort().argsort()],
            "id": [f"row {i}" for i in range(len(y))],
        }
    )
    return frame, y


CASES = [
    Case("feature", cdm.FeatureCDM, mixed, dense=False),
    Case("feature-numbers", lambda: cdm.FeatureCDM(p=2), numbers, dense=False),
    Case("feature-expected", lambda: cdm.FeatureCDM(form="expected_loss"), mixed, dense=False),
    Case("local", cdm.LocalCDM, numbers),
    Case("local-few", lambda: cdm.LocalCDM(12, standardize=True), numbers),
]
