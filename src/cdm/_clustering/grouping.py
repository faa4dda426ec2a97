"""From checked rows and settings to groups. This is all that the estimator asks of the procedure."""

from dataclasses import dataclass

from scipy.special import logit

from cdm._clustering.constraints import Constraints
from cdm._clustering.listed import Listing
from cdm._clustering.procedure import Procedure
from cdm._clustering.similarities import FromIndex, FromMatrix, Similarities
from cdm._engine import sinks
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._index.index import Index
from cdm._util.progress import progress
from cdm._util.types import Doubles, Floats, Indices

# The matrix and its working copies then stay near 1 GB.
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
    scorer = rows.scorer if isinstance(rows, Index) else None
    if isinstance(rows, Index) and settings.threshold is None and not settings.ordered:
        with progress(settings.verbose, "comparing", None, "pair") as advance:
            listing = Listing.of(rows.scorer, rows.table.items, knowledge, advance)
            if listing and (found := listing.weighed(settings.prior)):
                copies = listing.copies
                if (
                    settings.fewest
                    <= (labels := copies.spread(found.labels)).max() + 1
                    <= settings.most
                ):
                    sure = found.probabilities(listing.knowledge)[copies.stand_ins]
                    pairs = copies.kept[found.graph.pairs]
                    weighed = WeighedPairs(
                        pairs, found.scores, found.log_odds, found.cut, float(logit(found.prior))
                    )
                    return Grouping(labels, sure, found.prior, weighed)
    constraints = Constraints(knowledge.labels, knowledge.sources)
    similarities, gaussian = _compared(rows, constraints, settings.verbose)
    with progress(settings.verbose, "merging", None, "step") as advance:
        curved = bool(scorer and scorer.curved)
        procedure = Procedure(
            similarities,
            settings.fewest,
            settings.most,
            settings.ordered,
            gaussian,
            curved,
            advance,
        )
        if scorer and scorer.kind != "ratio":
            assert settings.threshold is not None
            match = -0.5 if scorer.kind == "probability" else similarities.nearest_scores.max()
            return Grouping(
                procedure.by_linkage(settings.threshold, max(settings.threshold, match))
            )
        labels, sure, prior = procedure.by_evidence(settings.prior, settings.threshold)
    graph = Graph.of(knowledge.sources, similarities.rows[:, None], similarities.nearest)
    scores, level = similarities.at(graph.left, graph.right), float(logit(prior))
    return Grouping(
        labels, sure, prior, WeighedPairs(graph.pairs, scores, scores + level, 0.0, level)
    )


def _compared(
    rows: Index | Floats, constraints: Constraints, verbose: bool
) -> tuple[Similarities, tuple[Floats, Doubles] | None]:
    if not isinstance(rows, Index):
        return FromMatrix((rows + rows.T) / 2, constraints), None
    scorer = rows.scorer
    gaussian = None if scorer.spectrum is None else (rows.table.items["vector"], scorer.spectrum)
    with progress(verbose, "comparing", len(rows) ** 2, "pair") as advance:
        if len(rows) > _MOST_ROWS_IN_A_MATRIX:
            return FromIndex(rows, constraints, advance), gaussian
        matrix = sinks.matrix(rows.scores(rows.entries), advance)
    symmetric = matrix if scorer.symmetric else (matrix + matrix.T) / 2
    return FromMatrix(symmetric, constraints), gaussian
