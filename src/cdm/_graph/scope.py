"""The rows whose pairs a fit learns from, and the table that they stand for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._util.types import Doubles, Indices

# A table of more rows is learnt from a sample, and its likely pairs are found by blocking.
MANY_ROWS = 15_000
# Each brings its nearest rows from the whole table. Fewer cost the rarest kinds of slip their
# weights, which shows only in the largest tables.
SEEDS, _ROWS_A_SEED = 8000, 5
# Beyond so many rows they grow with the table, up to threefold, at a tenth of the time of a fit.
_ROWS_FOR_MORE_SEEDS = 10**6


def n_seeds(n_rows: int) -> int:
    return int(SEEDS * np.clip(n_rows / _ROWS_FOR_MORE_SEEDS, 1, 3))


@dataclass(frozen=True)
class Scope:
    """All the pairs that have one of the seeds."""

    seeds: Indices
    population: int
    """The rows of the table, of which only some need be at hand."""
    share: float
    """Of the table's pairs."""
    n_possible: float

    @classmethod
    def of(cls, knowledge: Knowledge, seeds: Indices | None = None, population: int = 0) -> Self:
        """The rows must be in an order that has nothing to do with their classes."""
        n_rows, labelled = len(knowledge.labels), np.flatnonzero(knowledge.labels >= 0)
        if seeds is None and n_rows > MANY_ROWS:
            count = min(n_rows // _ROWS_A_SEED, n_seeds(n_rows))
            seeds = np.union1d(np.arange(count) * n_rows // count, labelled[: count // 2])
        seeds, population = np.arange(n_rows) if seeds is None else seeds, population or n_rows
        share = 1 - (1 - len(seeds) / population) ** 2
        at_hand = Graph(knowledge.sources, seeds[:0], seeds[:0]).n_possible
        return cls(seeds, population, share, at_hand * (population / n_rows) ** 2 * share)

    @property
    def is_whole(self) -> bool:
        return len(self.seeds) == self.population

    @property
    def n_rows(self) -> float:
        """Of a whole table that has as many matches."""
        return self.population * self.share

    def of_graph(self, graph: Graph) -> Graph:
        return graph.where(np.isin(graph.left, self.seeds) | np.isin(graph.right, self.seeds))


def drawn(worth: Doubles, count: int, rng: np.random.Generator) -> tuple[Indices, Doubles]:
    """About so many places, in proportion to their worth, and the chance that each had."""
    chances = np.minimum(count * worth / (worth.sum() + 1e-300), 1)
    kept = np.flatnonzero(rng.random(len(worth)) < chances)
    return kept, chances[kept]
