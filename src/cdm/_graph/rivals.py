"""What the other pairs of a collection say about a pair."""

import json
from functools import cache
from importlib.resources import files

import numpy as np
from scipy.special import expit, logit

from cdm._core.rows.linkage import components
from cdm._graph import scope
from cdm._graph.exclusion import exclusive
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.neighbours import NEIGHBOURS
from cdm._util.types import Doubles, Floats

# Less likely pairs support and rival nothing, which keeps the products sparse.
_LEAST_CHANCE = 0.03
# A row with no other pair has a rival of these log odds.
_NO_RIVAL = -12.0
# The cut is chosen as if one row in ten also had a certain match. Without those, a table with no
# duplicates would expect an F1 near 0, and would merge its near misses to raise it.
_CERTAIN_A_ROW = 0.1
# So many expected matches fill a row's list of neighbours.
_FULL = 0.85 * NEIGHBOURS
# Log odds below which a pair is no match, even if every row has one.
HOPELESS = -4.0


@cache
def rival_weights() -> Doubles:
    """``bench/record_prior.py`` fits them."""
    return np.array(json.loads(files(__package__).joinpath("rivals.json").read_text("utf-8")))


def in_context(graph: Graph, log_odds: Floats, sharing: Doubles | None = None) -> Doubles:
    """The log odds of each pair, given the rest. ``sharing`` is as `exclusive` takes it."""
    alone, by_sources = rival_weights()
    of_sources = (graph.sources[graph.left] >= 0) & (graph.sources[graph.right] >= 0)
    log_odds = exclusive(graph, log_odds, sharing)
    signs = circumstances(graph, log_odds)
    change = np.where(of_sources, signs @ by_sources, signs @ alone)
    # Rows with more matches than a search lists only seem to have few of them in common.
    matches = graph.per_row(expit(log_odds))
    full = (np.minimum(matches[graph.left], matches[graph.right]) / _FULL).clip(max=1)
    return np.asarray(log_odds + np.maximum(change, (1 - full**4) * change))


def without_the_hopeless(
    graph: Graph, scores: Floats, knowledge: Knowledge
) -> tuple[Graph, Floats]:
    """Among many rows: only the pairs within sets that possible matches hold together."""
    if graph.n_rows <= scope.MANY_ROWS:
        return graph, scores
    possible = (scores > np.log(graph.n_rows) + HOPELESS) | (knowledge.answers(graph) == 1)
    parts = components(graph.n_rows, graph.left[possible], graph.right[possible])
    kept = parts[graph.left] == parts[graph.right]
    return graph.where(kept), scores[kept]


def best_cut(graph: Graph, log_odds: Doubles) -> float:
    """The log odds from which pairs are joined. Pair F1 peaks at a chance of half its value."""
    levels, counts = np.unique_counts(log_odds[log_odds > -8].clip(max=8).round(2))
    chances, certain, cut = expit(levels), _CERTAIN_A_ROW * graph.n_rows + 3, 0.5
    for _ in range(8):
        joined = counts * (chances > cut)
        cut = (joined @ chances + certain) / (joined.sum() + counts @ chances + 2 * certain)
    return float(logit(cut))


def circumstances(graph: Graph, log_odds: Doubles) -> Floats:
    """For each pair: its own odds, and whether its rows' other matches support it or rival it."""
    if not len(graph):
        return np.empty((0, 8), np.float32)
    ends, chances = np.array([graph.left, graph.right]), expit(log_odds)
    chances[chances < _LEAST_CHANCE] = 0
    matches = graph.matrix(chances)
    shared = (matches @ matches)[ends[0], ends[1]]
    others = np.maximum(graph.per_row(chances)[ends] - chances, shared)
    best, second = (np.maximum(own, _NO_RIVAL) for own in graph.ranked(log_odds, (0, 1), _NO_RIVAL))
    leads = log_odds >= best[ends]
    rival = np.where(leads, second[ends], best[ends])
    beaten = expit(rival) * (1 - shared / (others + 0.1)) * _squashed(rival - log_odds).clip(min=0)
    # Where most classes have two rows, a third is suspect however well it fits them both.
    matched = expit(best)
    in_twos = matched @ (1 - expit(second)) / (matched.sum() + 3)
    signs = [
        np.ones(len(graph)),
        _squashed(log_odds),
        shared / (others.min(axis=0) + 0.5),
        np.log1p(others.min(axis=0) - shared),
        beaten.sum(axis=0),
        leads.all(axis=0),
        in_twos * _squashed(best[ends] - log_odds).clip(min=0).min(axis=0),
        in_twos * np.log1p(others.min(axis=0)),
    ]
    return np.array(signs, np.float32).T


def _squashed(log_odds: Floats) -> Doubles:
    return np.asarray(np.arcsinh(log_odds / 3))
