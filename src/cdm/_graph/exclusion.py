"""What follows from a row having at most one match in each duplicate-free source."""

import numpy as np
from scipy.special import expit

from cdm._graph.graph import Graph
from cdm._util.types import Doubles, Floats

_ROUNDS, _PASSES = 4, 4
# Above this, the few rows that are left over would be paired off on no evidence.
_MOST_MATCHED = 0.9


def exclusive(graph: Graph, log_odds: Floats, sharing: Doubles | None = None) -> Doubles:
    """Log odds after belief propagation for a matching (Williams and Lau 2014).

    The more of two sources' rows are matched, the fewer rivals are left, and the less evidence a
    pair needs. ``sharing`` relaxes the rule: for each row, it is the prior odds of a further match
    over those of a first.
    """
    ends = np.array([graph.left, graph.right])
    sources, posterior = graph.sources[ends], np.array(log_odds, np.float64)
    if not (bound := (sources[::-1] >= 0)).any():
        return posterior
    strictness = bound * (1.0 if sharing is None else 1 - sharing[ends])
    count = int(graph.sources.max()) + 2
    # A slot is a row's place for a match from one source, and a route a source's for another.
    slots = np.unique(ends * count + sources[::-1] + 1, return_inverse=True)[1].reshape(2, -1)
    routes = np.unique((sources + 1) * count + sources[::-1] + 1, return_inverse=True)[1]
    routes = routes.reshape(2, -1)
    sizes = np.bincount(graph.sources + 1)[sources + 1] + 5
    odds, free, bonus = np.exp(np.minimum(posterior, 30)), np.ones(ends.shape), np.ones(len(graph))
    for _ in range(_ROUNDS):
        for _ in range(_PASSES):
            claims = odds * bonus * free[::-1]
            rivals = np.bincount(slots.ravel(), claims.ravel())[slots] - claims
            free = 1 - strictness + strictness / (1 + np.maximum(rivals, 0))
        posterior = log_odds + np.log(bonus * free[0] * free[1])
        matched = np.bincount(routes.ravel(), np.tile(expit(posterior), 2))[routes] / sizes
        bonus = 1 / np.prod(1 - strictness * np.minimum(matched, _MOST_MATCHED), axis=0)
    return posterior
