import numpy as np

import cdm
from cdm._measures.gaussian.fitting import fit_gaussian
from cdm._measures.gaussian.fold_scores import held_out_scorer
from cdm._measures.gaussian.settings import checked_settings
from cdm._measures.gaussian.statistics import class_statistics
from cdm._util.progress import silent

EXACT = {"shrinkage": 0, "length_norm": False, "calibrate": False}


def draw(sizes, psi, seed=0):
    """Rows of the model with unit noise, and their class codes."""
    random = np.random.default_rng(seed)
    codes = np.repeat(np.arange(len(sizes)), sizes)
    centres = random.normal(size=(len(sizes), len(psi))) * np.sqrt(psi)
    return centres[codes] + random.normal(size=(len(codes), len(psi))), codes


def mixing(n_columns):
    return np.random.default_rng(1).normal(size=(n_columns, n_columns))


def fit(X, codes, statistics=None, **settings):
    statistics = statistics or class_statistics(X, codes, codes.max() + 1)
    return fit_gaussian(statistics, X, codes, checked_settings(cdm.GaussianCDM(**settings)), silent)


def scores(fitted, X):
    """The calibrated scores of all pairs of rows."""
    each = np.arange(len(X))
    scorer = held_out_scorer(fitted.model, X, each, length_norm=fitted.length_norm, marginal=True)
    raw = scorer.score(each[:, None], each[:, None])
    if fitted.calibration is None:
        return raw
    scale, offset = fitted.calibration.affine(1, np.ones(len(X)))
    return scale * raw + offset


def trials(matrix, codes):
    upper = np.triu_indices(len(codes), 1)
    return (codes[:, None] == codes)[upper], matrix[upper]


def parameters(model):
    return model.mean, model.between(), model.within()
