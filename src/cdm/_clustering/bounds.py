"""Bounds on the number of clusters: whether they can be met, and meeting them."""

import numpy as np
import scipy

from cdm._clustering.merging import Merging, mean_between
from cdm._graph.knowledge import Knowledge
from cdm._graph.tree import held_marks
from cdm._util.types import Doubles, Indices


def check_bounds(knowledge: Knowledge, fewest: int, most: int, names: tuple[str, str]) -> None:
    """``names`` are the arguments that set the two bounds."""
    labels, sources, units = knowledge.labels, knowledge.sources, knowledge.units
    sizes = np.bincount(sources[sources >= 0], minlength=1)
    firsts = np.unique(labels, return_index=True)[1][int(labels.min() < 0) :]
    for rows, cause in [
        (firsts, "have different labels in known"),
        (np.flatnonzero(sources == sizes.argmax()), "share a group in apart"),
        (knowledge.pairs[~knowledge.same][:1].ravel(), "differ by a verdict"),
    ]:
        if len(rows) > most:
            raise ValueError(
                f"{names[1]}={most} is too few: the {len(rows)} rows {_listed(rows)} {cause}, "
                "so each needs its own cluster. Raise it."
            )
    if fewest > (n_units := units.max() + 1):
        cause = "known and verdicts tie" if knowledge.same.any() else "known ties"
        tied = _listed(np.flatnonzero(np.bincount(units)[units] > 1))
        raise ValueError(
            f"{names[0]}={fewest} is too many: {cause} the rows {tied}, which leaves {n_units}. "
            "Lower it."
        )


def _listed(rows: Indices) -> str:
    return ", ".join(map(str, rows[:8])) + (", ..." if len(rows) > 8 else "")


def with_enough(labels: Indices, sure: Doubles, units: Indices, fewest: int) -> Indices:
    """The rows that are least sure of their cluster leave it, until there are so many."""
    if (lacking := fewest - int(labels.max()) - 1) <= 0:
        return labels
    of_units = labels[np.unique(units, return_index=True)[1]]
    order = np.argsort(-np.bincount(units, sure) / np.bincount(units), kind="stable")
    leaving = np.delete(order, np.unique(of_units[order], return_index=True)[1])[-lacking:]
    of_units[leaving] = labels.max() + 1 + np.arange(lacking)
    return of_units[units]


def with_at_most(labels: Indices, merging: Merging, most: int) -> Indices:
    """Merges what goes against the least evidence, so that a stray row keeps no cluster."""
    labels = merging.run(labels, -np.inf, most, by_size=True)
    return labels if labels.max() < most else _packed(labels, merging, most)


def _packed(labels: Indices, merging: Merging, count: int) -> Indices:
    """Merging got stuck. Keep so many clusters, and deal the other rows out, a source at a time."""
    knowledge, units = merging.knowledge, merging.knowledge.units
    has_label = np.bincount(labels, knowledge.labels >= 0) > 0
    kept = np.lexsort((-np.bincount(labels), ~has_label))[:count]
    firsts, result = np.unique(units, return_index=True)[1], labels.copy()
    homeless, marks = np.flatnonzero(~np.isin(labels[firsts], kept)), held_marks(knowledge, units)
    # A unit that a verdict concerns is dealt by itself, before the others.
    asked = np.isin(homeless, units[knowledge.pairs])
    turns = np.where(asked, -2 - homeless, knowledge.sources[firsts[homeless]])
    for turn in np.unique(turns):
        own = homeless[turns == turn]
        pairs = np.column_stack([own.repeat(count), np.tile(kept, len(own))])
        costs = -mean_between(merging.compared.at, units, labels, pairs, 8).reshape(-1, count)
        costs[(marks[own] @ held_marks(knowledge, result)[kept].T).nonzero()] = np.inf
        if np.isinf(costs).all(axis=1).any():
            raise ValueError(
                f"No way was found to keep the verdicts, known and apart in {count} clusters: row "
                f"{firsts[own[np.isinf(costs).all(axis=1).argmax()]]} fits in none. Allow more."
            )
        best = (
            costs.argmin(axis=1) if turn == -1 else scipy.optimize.linear_sum_assignment(costs)[1]
        )
        rows = np.isin(units, own)
        result[rows] = kept[best[own.searchsorted(units[rows])]]
    return np.unique(result, return_inverse=True)[1]
