"""The proportions of a mixture whose components are given."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from cdm._util.types import Doubles


def fit_proportions(log_evidence: Doubles) -> Doubles:
    """Maximise the evidence, ``(n_classes, n_components)``, with one imagined class of each.

    The imagined classes keep every proportion positive, and make the maximum unique.
    """
    n_components = log_evidence.shape[1]
    likelihoods = np.vstack([softmax(log_evidence, axis=1), np.eye(n_components)])

    # Without a constraint on their sum, this is least at proportions that add up to one.
    def loss(logs: Doubles) -> tuple[float, Doubles]:
        proportions = np.exp(logs)
        mixed = likelihoods @ proportions
        gradient = proportions * (1 - (likelihoods / mixed[:, None]).mean(axis=0))
        return proportions.sum() - np.log(mixed).mean(), gradient

    found = minimize(
        loss,
        np.full(n_components, -np.log(n_components)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-np.log(len(likelihoods)) - 1, 1)] * n_components,
        options={"ftol": 0, "gtol": 1e-12},
    )
    return np.asarray(softmax(found.x))
