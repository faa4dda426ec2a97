"""A mixture prior on class means, from the joint density of all the rows at once."""

import numpy as np

from reference import gaussian


def log_evidence(rows, weights, means, betweens, withins):
    """All the rows of a class come from one component, which is summed out."""
    terms = [
        np.log(weight) + gaussian.log_evidence(rows, mean, between, within)
        for weight, mean, between, within in zip(weights, means, betweens, withins, strict=True)
        if weight > 0
    ]
    return np.logaddexp.reduce(terms)


def log_ratio(rows, *model):
    """Minka's eq. 19."""
    return log_evidence(rows, *model) - sum(log_evidence([row], *model) for row in rows)


def set_score(first, second, *model):
    """One class against two, for two sets of rows."""
    together = log_evidence([*first, *second], *model)
    return together - log_evidence(first, *model) - log_evidence(second, *model)
