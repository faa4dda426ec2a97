"""The matching pairs of two tables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from scipy.special import expit

from cdm._base.measure import Measure, scorer_of
from cdm._base.parts import fitted_for
from cdm._core.rows.linkage import components
from cdm._graph.arguments import read_verdicts
from cdm._graph.doubts import doubtful
from cdm._graph.knowledge import Knowledge
from cdm._index.index import Index
from cdm._linking.alignment import Groups, stacked
from cdm._linking.links import Links
from cdm._linking.matching import RELATIONS, Matching
from cdm._linking.sheets import check_sheet
from cdm._measures.auto.estimator import AutoCDM
from cdm._measures.auto.inputs import holds_records
from cdm._measures.records.scorer import RecordScorer
from cdm._tables.frames import library_of
from cdm._tables.reading import is_table, read_records
from cdm._util.progress import progress
from cdm._util.tabulate import tabulated
from cdm._util.types import Indices, Rows
from cdm._util.validation import check_matrix, check_option, in_memory, is_nothing, is_sparse


def link(
    left: Rows,
    right: Rows,
    *,
    measure: Measure | None = None,
    columns: dict[Any, Any] | None = None,
    relation: str = "auto",
    verdicts: Any = None,
    verbose: bool = False,
) -> Links:
    """Find the rows of two tables, lists of strings or arrays that are the same thing.

    Parameters
    ----------
    left, right : tables, strings or arrays
        Their columns may differ in name, order and type.
    measure : a measure, optional
        By default `AutoCDM` is fitted on the rows of both. So is a copy of an unfitted measure. A
        fitted one is used as it is, and takes its columns by the names of ``left``.
    columns : dict, optional
        From names in ``right`` to names in ``left``. A tuple stands for several left columns,
        and None for none. The other columns are paired by name and then by content.
    relation : "auto", "1:1", "m:1", "1:m" or "m:m"
        As pandas' ``validate``: under "m:1", many left rows may have the same right one. "auto"
        lets a row have several partners as far as the evidence shows them.
    verdicts : frame or array, optional
        Rows of ``left``, ``right`` and ``same``: two positions and an answer, or a blank. The
        answers hold in the result, and a measure that is fitted here learns from them.
    verbose : bool
        Show progress bars.

    Returns
    -------
    Links
        In order of ``left`` and then of ``right``.

    Examples
    --------
    >>> customers = {"name": ["Ada Lovelace", "Alan Turing"], "town": ["London", "Wilmslow"]}
    >>> orders = {"buyer": ["A. Turing", "Grace Hopper", "Ada Lovlace", "Alan Turing"]}
    >>> orders["town"] = ["Wilmslow", "Arlington", "London", "Wilmslow"]
    >>> links = cdm.link(customers, orders)
    >>> links.left, links.right
    (array([0, 1, 1]), array([2, 0, 3]))
    """
    several = RELATIONS.get(check_option(relation, "relation", ["auto", *RELATIONS]))
    left, right = in_memory(left), in_memory(right)
    rows, sizes, paired = _both(left, right, columns)
    knowledge, asked = _knowledge(verdicts, sizes, several)
    check_sheet(verdicts, left, right)
    if not min(sizes):
        nothing = np.empty(0, np.int64)
        return Links(nothing, nothing, np.empty(0), np.empty(0), measure, _library=library_of(left))
    # A side whose rows may share a partner is not free of duplicates.
    distinct = np.array([several is not None and not own for own in (several or (0, 0))[::-1]])
    apart = np.where(distinct[knowledge.sources], knowledge.sources, -1)
    given = AutoCDM(verbose=verbose) if measure is None else measure
    fitted = fitted_for(given, rows, replace(knowledge, sources=apart))
    if fitted is not given:
        _teach_names(fitted, paired)
    if (scorer := scorer_of(fitted)).kind != "ratio":
        raise TypeError(
            f"link weighs log ratios, which a {scorer.columns.owner} does not give. Use a ratio "
            "measure, or recalibrate this one."
        )
    index = Index.of(scorer, scorer.checked(rows, "left and right"))
    with progress(verbose, "linking", None, "pair") as advance:
        matching = Matching.of(index, knowledge, several, advance)
    review = _Review(matching, knowledge, asked, sizes[0], fitted, library_of(left))
    return replace(review.as_links(*matching.links()), _review=review)


@dataclass(frozen=True)
class _Review:
    matching: Matching
    knowledge: Knowledge
    asked: Indices
    n_left: int
    measure: Measure
    library: str | None

    def as_links(self, pairs: Indices, places: Indices) -> Links:
        scores = self.matching.scores[places]
        return Links(
            pairs[:, 0].copy(),
            pairs[:, 1] - self.n_left,
            scores,
            expit(self.matching.log_odds[places]).astype(scores.dtype),
            self.measure,
            float(expit(self.matching.cut)),
            self.library,
            _of_two_tables=True,
        )

    def __call__(self, count: int | None) -> Links:
        matching, n_rows = self.matching, len(self.knowledge.labels)
        places = np.arange(len(pairs := matching.pairs))
        if count is not None:
            linked = pairs[matching.links()[1]]
            labels = components(n_rows, *linked.T)
            margins = matching.log_odds - matching.cut
            places = doubtful(pairs, margins, labels, self.knowledge, self.asked, count)
        return self.as_links(pairs[places], places)


def _both(left: Rows, right: Rows, columns: Any) -> tuple[Rows, tuple[int, int], Groups]:
    """The rows of one and then of the other, how many each has, and the paired columns."""
    if is_nothing(left) or is_nothing(right):
        return None, (0, 0), []
    if holds_records(left) or holds_records(right) or columns is not None:
        tables = read_records(left, "left"), read_records(right, "right")
        sizes = tables[0].shape[0], tables[1].shape[0]
        if not min(sizes):
            return None, sizes, []
        table, paired = stacked(*tables, columns)
        if not is_table(left):
            return table.columns[0].at(np.arange(sum(sizes))), sizes, []
        return table, sizes, paired if table.names else []
    sparse = is_sparse(left) and is_sparse(right)
    own, other = (
        (left, right) if sparse else (check_matrix(left, "left"), check_matrix(right, "right"))
    )
    if own.shape[1] != other.shape[1]:
        raise ValueError(
            f"left has {own.shape[1]} columns and right has {other.shape[1]}, but vectors need the "
            "same ones. If these are records, say which belong together in columns."
        )
    if (names := list(getattr(left, "columns", ()))) and set(names) == set(
        getattr(right, "columns", ())
    ):
        other = other[:, [list(right.columns).index(name) for name in names]]
    both: Any = [own, other]
    rows = scipy.sparse.vstack(both, format="csr") if sparse else np.vstack(both)
    return rows, (own.shape[0], other.shape[0]), []


def _teach_names(measure: Any, paired: Groups) -> None:
    """So that it takes the rows of either table as they are, and says how they were paired."""
    if not paired or not isinstance(scorer := scorer_of(measure), RecordScorer):
        return
    aliases = tuple(
        tuple((" ".join(group[0]), tuple(group[side])) for group in paired) for side in (0, 1)
    )
    lines = [("left", "right"), *(tuple(map(" + ".join, group)) for group in paired)]
    for own in {measure, getattr(measure, "measure_", measure)}:
        own._adopt(replace(scorer, aliases=aliases))
        own.summary_ += f"\nThe columns that were paired:\n{tabulated(lines)}"


def _knowledge(
    verdicts: Any, sizes: tuple[int, int], several: tuple[bool, bool] | None
) -> tuple[Knowledge, Indices]:
    read = read_verdicts(verdicts, sizes)
    pairs, sources = np.add(read.pairs, (0, sizes[0])), np.repeat([0, 1], sizes)
    knowledge = Knowledge(np.full(sum(sizes), -1), sources, pairs, read.same)
    read.check_consistent(knowledge)
    matches = np.unique(read.pairs[read.same], axis=0)
    for side, name in enumerate(["left", "right"] if several else []):
        rows, counts = np.unique_counts(matches[:, side])
        if several and not several[side] and (counts > 1).any():
            row = rows[counts.argmax()]
            lines = read.lines[read.same & (read.pairs[:, side] == row)]
            raise ValueError(
                f"Rows {lines[0]} and {lines[-1]} of verdicts give row {row} of {name} two "
                "partners, which relation does not allow. Correct one, or pass another relation."
            )
    return knowledge, np.add(read.asked, (0, sizes[0]))
