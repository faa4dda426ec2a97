import numpy as np
from scipy import sparse

import cdm

from cases import Case
from support.data import classes
from support.records import names, people


def sparse_rows():
    X, y = classes(depth=30)
    return sparse.csr_array(np.maximum(X - X.mean(axis=0) - 1, 0)), y


def fused():
    return cdm.FusedCDM([("plda", cdm.GaussianCDM(shrinkage=0.1)), ("cosine", cdm.CosineCDM())])


def fused_by_columns():
    parts = [("front", cdm.GaussianCDM(shrinkage=0.1), [0, 1])]
    return cdm.FusedCDM([*parts, ("back", cdm.NormalGammaCDM(), slice(2, 4))])


CASES = [
    Case("cosine", cdm.CosineCDM),
    Case("cosine-sparse", cdm.CosineCDM, sparse_rows, dense=False),
    Case("cosine-text", cdm.CosineCDM, names, dense=False),
    Case("network", lambda: cdm.NetworkCDM(calibrate=False)),
    Case("fused", fused),
    Case("fused-columns", fused_by_columns, dense=False),
    Case("auto", cdm.AutoCDM),
    Case("records", cdm.RecordCDM, people, dense=False),
    Case("auto-text", cdm.AutoCDM, names, dense=False),
    Case(
        "smoothed",
        lambda: cdm.Smoothed(cdm.GaussianCDM(shrinkage=0.1), classes()[0][-45:]),
    ),
]
