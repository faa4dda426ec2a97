"""Linking two tables one to one, where a pair competes with its rivals for either of its rows."""

import numpy as np
from scipy.special import expit, logit

from cdm._clustering.listed import Weighed
from cdm._graph.comparisons import Comparisons
from cdm._graph.exclusion import exclusive
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import average_linkage
from cdm._graph.neighbours import NEIGHBOURS
from cdm._util.types import Doubles

# Of EM for the number of links. Each costs a pass of belief propagation over the pairs.
_ROUNDS = 8


def are_two_tables(knowledge: Knowledge) -> bool:
    return bool(knowledge.sources.min() == 0 and knowledge.sources.max() == 1)


def linked(
    compared: Comparisons, knowledge: Knowledge, prior: float | None
) -> tuple[Weighed, Doubles]:
    """With each row's probability. The more rows have a partner, the less a link needs."""
    sides = [np.flatnonzero(knowledge.sources == side) for side in (0, 1)]
    graph, best = knowledge.listed(), np.empty(len(compared), np.int64)
    for own, other in (sides, sides[::-1]):
        nearest = compared.between(own, other, min(NEIGHBOURS, len(other)))
        graph = graph.joined(Graph.of(knowledge.sources, own[:, None], nearest))[0]
        best[own] = nearest[:, 0]
    scores, answers = compared.at(graph.pairs), knowledge.answers(graph)
    given = np.where(np.isnan(answers), scores, 60 * answers - 30)
    # More rows choose each other than would by chance: a bound that needs no calibration.
    mutual = np.sum(
        (best[graph.left] == graph.right) & (best[graph.right] == graph.left) & (given > 0)
    )
    most, by_chance = min(map(len, sides)), graph.n_possible / len(best)
    fewest = max(mutual - by_chance - np.sqrt(by_chance), 0) / (1 - by_chance / most)
    n_links = max(most / 2, fewest)
    for _ in range(_ROUNDS if prior is None else 1):
        share = prior or min((n_links + 1) / (graph.n_possible + 2), 0.5)
        log_odds = exclusive(graph, given + logit(share))
        n_links = max(expit(log_odds).sum(), fewest)
    # Two rivals of equal merit each have just under a half, and one of them is right.
    cut = float(logit(0.4))
    labels = average_linkage(graph, log_odds - cut, knowledge.units, knowledge.marks)
    chances, inside = expit(log_odds), labels[graph.left] == labels[graph.right]
    paired = np.bincount(labels)[labels] > 1
    sure = np.where(paired, graph.per_row(chances * inside), 1 - graph.per_row(chances))
    return Weighed(graph, scores, share, log_odds, cut, labels), sure.clip(0, 1)
