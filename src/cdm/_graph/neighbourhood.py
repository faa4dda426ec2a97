"""Each row's nearest others, and how strongly the shape of the collection ties them together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import scipy

from cdm._core.rows.agglomeration import row_products
from cdm._core.rows.hashed import places_in
from cdm._graph.graph import Graph
from cdm._graph.tree import compressed
from cdm._util.types import Doubles, Indices, Mask

# A value for each of some ``(p, 2)`` pairs of rows.
OfPairs: TypeAlias = Callable[[Indices], Doubles]

# From 12 to 30 the groups are as good. The time and the memory grow in proportion.
NEAREST = 20
# A row's weight in its own neighbourhood, beside that of its neighbours. From 0.1 to 0.3 is alike.
_OWN_WEIGHT = 0.15
# The power of the closeness. Lower suits large, loose classes; higher, rows that have no match.
_SHARPNESS = 5
# A row with a neighbour within this share of the mean distance is never remote. Lower, the tails of
# classes in few dimensions are.
_FAR = 0.3
_RANDOM_PAIRS = 20_000


def random_pairs(n_rows: int) -> Indices:
    """Of distinct rows: all of them, if they are few."""
    if n_rows**2 <= 2 * _RANDOM_PAIRS:
        return np.column_stack(np.triu_indices(n_rows, 1))
    first, step = np.random.default_rng(0).integers([n_rows, n_rows - 1], size=(_RANDOM_PAIRS, 2)).T
    return np.column_stack([first, (first + step + 1) % n_rows])


@dataclass(frozen=True)
class Neighbourhood:
    nearest: Indices
    """``(n, k)`` best first."""
    graph: Graph
    distance: OfPairs
    """Squared, and 1 on average. Neither the level nor the scale of the scores changes it."""
    trust: Doubles | float = 1.0
    """From 0 to 1 for each pair of the graph: how far a calibrated measure allows a match."""

    @classmethod
    def of(cls, nearest: Indices, sources: Indices, score: OfPairs) -> Self:
        """``score`` is symmetric, and best if no curve has bent it."""
        rows = np.arange(len(nearest))
        # A given matrix may have anything on its diagonal.
        own = np.maximum(
            *(score(np.column_stack([rows, other])) for other in (rows, nearest[:, 0]))
        )

        def shortfall(pairs: Indices) -> Doubles:
            return np.asarray((own[pairs[:, 0]] + own[pairs[:, 1]] - 2 * score(pairs)).clip(0))

        unit = shortfall(random_pairs(len(rows))).mean() or 1.0
        graph = Graph.of(sources, rows[:, None], nearest)
        return cls(nearest, graph, lambda pairs: shortfall(pairs) / unit)

    @cached_property
    def distances(self) -> Doubles:
        """Of the pairs of the graph."""
        return self.distance(self.graph.pairs)

    @cached_property
    def nearest_distances(self) -> Doubles:
        """Shaped as `nearest`; infinite within a source."""
        n_rows, rows = len(self.nearest), np.arange(len(self.nearest))[:, None]
        keys = np.minimum(rows, self.nearest) * n_rows + np.maximum(rows, self.nearest)
        places = places_in(self.graph.keys, keys.ravel()).reshape(keys.shape)
        return np.asarray(np.append(self.distances, [np.inf])[places])

    @property
    def dimension(self) -> float:
        """That of normal rows whose distances vary as much as these."""
        return float(2 / (self.distance(random_pairs(len(self.nearest))).var() + 1e-9))

    def remote(self, factor: float) -> Mask:
        """The rows whose nearest is so many times as far as is usual."""
        first = np.nan_to_num(self.nearest_distances[:, 0], posinf=0)
        return np.asarray(first > max(factor * np.median(first), _FAR))

    @cached_property
    def ties(self) -> Doubles:
        """From 0 to 1 for each pair of the graph: it is close, and its rows share neighbours."""
        n_rows, k = len(self.nearest), min(self.nearest.shape[1], max(len(self.nearest) // 3, 1))
        places = np.arange(n_rows).repeat(k), self.nearest[:, :k].ravel()
        by_rank = np.tile(1 / np.arange(1, k + 1), n_rows)
        links: Any = scipy.sparse.csr_array((by_rank, places), (n_rows, n_rows))
        degrees = (links := links + links.T).sum(axis=1)
        # A row that is everybody's neighbour says little of any two.
        links = (links + scipy.sparse.diags_array(_OWN_WEIGHT * degrees)) / np.sqrt(degrees)
        lengths = np.sqrt(links.power(2).sum(axis=1))
        left, right = self.graph.left, self.graph.right
        shared = row_products(*compressed(links), left, right) / (lengths[left] * lengths[right])
        return np.asarray(self.trust * shared * np.maximum(1 - self.distances, 0.01) ** _SHARPNESS)
