"""From checked rows and settings to groups. This is all that the estimator asks for."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from cdm._clustering.bounds import with_at_most, with_enough
from cdm._clustering.linking import are_two_tables, linked
from cdm._clustering.listed import Listing, Weighed
from cdm._clustering.merging import Merging, exact_linkage
from cdm._clustering.procedure import Procedure
from cdm._graph.comparisons import Comparisons, OfItems, OfMatrix
from cdm._graph.knowledge import Knowledge
from cdm._index.index import Index
from cdm._util.progress import progress
from cdm._util.types import Doubles, Floats, Indices

# For plain average linkage. The matrix and its working copies then stay near 1 GB.
_MOST_ROWS_IN_A_MATRIX = 6000


@dataclass(frozen=True)
class Settings:
    fewest: int
    most: int
    prior: float | None
    threshold: float | None
    ordered: bool
    verbose: bool


@dataclass(frozen=True)
class WeighedPairs:
    """The pairs that a grouping rests on, by their rows' positions."""

    pairs: Indices
    similarity: Floats
    log_odds: Doubles
    """That the two are of one class, given the whole collection."""
    cut: float
    """The log odds from which rows were joined."""
    level: float
    """What to add to the similarity of a further pair of such rows to get its log odds."""


@dataclass(frozen=True)
class Grouping:
    """All but the labels are only for log ratios."""

    labels: Indices
    probabilities: Doubles | None = None
    prior: float | None = None
    weighed: WeighedPairs | None = None


def grouped(rows: Index | Floats, knowledge: Knowledge, settings: Settings) -> Grouping:
    """Of two rows or more: the entries of an index, or a square matrix of log ratios."""
    with progress(settings.verbose, "merging", None, "pair") as advance:
        if not isinstance(rows, Index):
            return _by_neighbours(OfMatrix((rows + rows.T) / 2), None, knowledge, settings)
        scorer, items = rows.scorer, rows.table.items
        score, raw = (partial(own, dtype=rows.dtype) for own in (scorer.scores, scorer.raw_scores))
        compared = OfItems(items, score, raw, scorer.symmetric, advance)
        free = settings.threshold is None and not settings.ordered
        if not (free and (listing := Listing.of(scorer, items, knowledge, advance))):
            return _by_neighbours(compared, rows, knowledge, settings)
        found, copies = listing.weighed(settings.prior), listing.copies
        sure = found.probabilities(listing.knowledge)[copies.stand_ins]
        grouping = _of_weighed(found, copies.kept, copies.spread(found.labels), sure)
        return _bounded(grouping, compared, knowledge, settings)


def _of_weighed(found: Weighed, rows: Indices, labels: Indices, sure: Doubles) -> Grouping:
    pairs, level = rows[found.graph.pairs], float(logit(found.prior))
    weighed = WeighedPairs(pairs, found.scores, found.log_odds, found.cut, level)
    return Grouping(labels, sure, found.prior, weighed)


def _bounded(
    free: Grouping, compared: Comparisons, knowledge: Knowledge, settings: Settings
) -> Grouping:
    """On the listed pairs alone. A row whose company changes is as unsure as it was sure."""
    if settings.fewest <= free.labels.max() + 1 <= settings.most:
        return free
    assert free.weighed
    assert free.probabilities is not None
    links = free.weighed.pairs[np.argsort(-free.weighed.log_odds, kind="stable")]
    merging = Merging(compared, knowledge, links, np.ones(len(compared), np.int64), False)
    labels = with_enough(free.labels, free.probabilities, knowledge.units, settings.fewest)
    labels = with_at_most(labels, merging, settings.most)
    before, after = (np.bincount(own)[own] for own in (free.labels, labels))
    moved = 2 * np.minimum(before, after) <= np.maximum(before, after)
    sure = np.where(
        moved, np.minimum(free.probabilities, 1 - free.probabilities), free.probabilities
    )
    return replace(free, labels=labels, probabilities=sure)


def _by_neighbours(
    every: Comparisons, index: Index | None, knowledge: Knowledge, settings: Settings
) -> Grouping:
    is_ratio, n_rows = index is None or index.scorer.kind == "ratio", len(every)
    kept, stand_ins = _in_order(every, knowledge, settings, is_ratio)
    compared, known = every.take(kept), knowledge.of_rows(kept)
    if is_ratio and are_two_tables(known) and settings.threshold is None:
        found, sure = linked(compared, known, settings.prior)
        grouping = _of_weighed(found, kept, found.labels[stand_ins], sure[stand_ins])
        return _bounded(grouping, every, knowledge, settings)
    gaussian = None
    if index and index.scorer.spectrum is not None and isinstance(compared, OfItems):
        gaussian = compared.items["vector"], index.scorer.spectrum
    procedure = Procedure(
        compared, known, np.bincount(stand_ins), settings.prior, settings.ordered, gaussian
    )
    if settings.threshold is None:
        labels = procedure.labels(settings.fewest, settings.most)
    else:
        labels = _by_linkage(procedure, settings.threshold, settings)
    if not is_ratio:
        return Grouping(labels[stand_ins])
    sizes, level = np.bincount(labels[stand_ins]), procedure.level(labels)
    n_matches = float(sizes @ (sizes - 1.0)) / 2
    prior = settings.prior or (n_matches + 0.5) / (n_rows * (n_rows - 1) / 2 + 1)
    sure = procedure.probabilities(labels, chosen=settings.threshold is None)
    pairs, log_odds = kept[procedure.around.graph.pairs], procedure.log_odds(labels, sure)
    weighed = WeighedPairs(pairs, procedure.scores, log_odds, 0.0, level)
    return Grouping(labels[stand_ins], sure[stand_ins], prior, weighed)


def _in_order(
    compared: Comparisons, knowledge: Knowledge, settings: Settings, is_ratio: bool
) -> tuple[Indices, Indices]:
    """The rows to group, in an order that follows from their contents; and each row's place there.

    Of exact copies that match, one stands for all, or they would fill each other's neighbourhoods.
    """
    rows = np.arange(len(compared))
    if settings.ordered:
        return rows, rows
    contents = compared.contents()
    concerned = (knowledge.labels >= 0) | (knowledge.sources >= 0) | np.isin(rows, knowledge.pairs)
    order = np.lexsort((~concerned, contents))
    copy = np.r_[False, np.diff(contents[order]) == 0] & ~concerned[order]
    # Rows of a matrix can hold the same values in different places, and be no copies.
    later, earlier = order[copy], np.roll(order, 1)[copy]
    scores = [compared.at(np.column_stack([later, own])) for own in (earlier, later)]
    copy[copy] = (scores[0] > 0) & np.isclose(scores[0], scores[1], rtol=1e-5)
    n_units = knowledge.units.max() + 1 - copy.sum()
    if not is_ratio or settings.threshold is not None or n_units < max(settings.fewest, 2):
        copy[:] = False
    return order[~copy], (np.cumsum(~copy) - 1)[np.argsort(order)]


def _by_linkage(procedure: Procedure, threshold: float, settings: Settings) -> Indices:
    """Plain average linkage, within the bounds."""
    compared, knowledge = procedure.compared, procedure.knowledge
    if len(compared) <= _MOST_ROWS_IN_A_MATRIX or isinstance(compared, OfMatrix):
        labels = exact_linkage(compared.matrix(), knowledge, threshold, settings.fewest)
    else:
        labels = procedure.merging.run(knowledge.units, threshold, settings.fewest, by_size=False)
    if labels.max() >= settings.most:
        labels = with_at_most(labels, procedure.merging, settings.most)
    return procedure.placed(labels, max(settings.fewest, 1))
