"""How well each row, as a query, ranks the others of its class."""

from dataclasses import dataclass

import numpy as np

from cdm._base.scorer import Scorer
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._util.progress import progress
from cdm._util.types import Doubles, FloatType, Indices

# Every query ranks all the rows, so beyond this many scores the queries are sampled.
_MOST_SCORES = 5000**2
_LEAST_QUERIES = 1000
_BLOCK_SCORES = 2**21


@dataclass(frozen=True)
class Rankings:
    """One value a query. A stranger that ties with a match counts as ahead of it."""

    codes: Indices
    average_precision: Doubles
    first_match: Indices
    """The rank of the best match, from 1."""


def rankings(
    scorer: Scorer, items: Items, dtype: FloatType, codes: Indices, verbose: bool
) -> Rankings:
    sizes, by_class = np.bincount(codes), np.argsort(codes, kind="stable")
    starts, queries = np.cumsum(sizes) - sizes, by_class[sizes[codes[by_class]] > 1]
    if len(queries) > (most := max(_MOST_SCORES // len(codes), _LEAST_QUERIES)):
        queries = np.random.default_rng(0).choice(queries, most, replace=False)
    precision, first = [], []
    with progress(verbose, "ranking", len(queries), "row") as advance:
        for block in np.array_split(
            queries, -(-len(queries) // max(_BLOCK_SCORES // len(codes), 24))
        ):
            matrix = sinks.matrix(scorer.scores(items.take(block), items, dtype))
            for query, scores in zip(block, matrix, strict=True):
                mates = by_class[starts[codes[query]] :][: sizes[codes[query]]]
                matches = np.sort(scores[mates[mates != query]])[::-1]
                scores[mates] = np.nan
                rivals = np.sort(scores[scores >= matches[-1]])
                found = np.arange(1, len(matches) + 1)
                ranks = found + len(rivals) - np.searchsorted(rivals, matches)
                precision.append((found / ranks).mean())
                first.append(ranks[0])
            advance(len(block))
    return Rankings(codes[queries], np.array(precision), np.array(first, np.int64))
