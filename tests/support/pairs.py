"""Made-up pairs whose true log ratio is known."""

import numpy as np

PSI = np.geomspace(0.3, 10, 8)


def gaussian_pairs(rng, n_pairs, share):
    """A, B and same, with unit noise about centres of variance PSI."""
    same = np.arange(n_pairs) < share * n_pairs
    first, other = np.sqrt(PSI) * rng.normal(size=(2, n_pairs, len(PSI)))
    second = np.where(same[:, None], first, other)
    return first + rng.normal(size=first.shape), second + rng.normal(size=first.shape), same


def paired(n_pairs):
    """The argument ``pairs`` that scores row i of A against row i of B."""
    return np.arange(n_pairs).repeat(2).reshape(-1, 2)
