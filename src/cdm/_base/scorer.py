"""What a fit makes. It is all that the rest of the library sees of a measure.

A scorer is immutable and needs no scikit-learn. Its fields are what a file holds, and a hash of
them is its identity. The estimator that made it only checks settings and shows attributes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Literal, Protocol, Self, TypeAlias, dataclass_transform

import numpy as np

from cdm._base.usual_rows import UsualRows
from cdm._calibration.calibration import Calibration
from cdm._engine.bilinear import BilinearScores, Term, plain_entries, with_codes
from cdm._engine.blocks import row_blocks
from cdm._engine.compiled import compiled
from cdm._engine.discount import Discount
from cdm._engine.items import Items
from cdm._engine.scores import Bent, Scores
from cdm._engine.steps import Embedding
from cdm._engine.store import collected
from cdm._graph.neighbours import Proposer
from cdm._heldout.sampler import row_keys
from cdm._util.columns import Columns
from cdm._util.identity import identity
from cdm._util.progress import Advance
from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, Floats, FloatType, Indices, Mask, Rows
from cdm._util.validation import answer_dtype, log_odds

# What a similarity is: a log evidence ratio; ``p_same - 1``; minus an expected loss; none of those.
Kind: TypeAlias = Literal["ratio", "probability", "loss", "raw"]


class Pooling(Protocol):
    """Makes one item of a set of rows. Without it, a set scores as its best row."""

    @property
    def sums(self) -> tuple[str, ...] | None:
        """The columns that add up over a set's rows; None if no row can be taken back out.

        With those and its size negated, pooling a row with a set takes it out of that set.
        """

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        """Merge rows or sets into the sets that own them, each of which owns at least one."""


@dataclass(frozen=True)
class Neighbours:
    """A way to the entries that a query is likeliest to match, without scoring them all."""

    nearest: Callable[[Indices, int, tuple[Indices, Indices], Advance], Array]
    """``nearest(queries, k, groups, advance)``: about k entries each, filled up with -1.

    ``groups`` are the queries' and the entries'. A query passes over its own, unless negative.
    """
    contents: Array
    """For each entry, a hash that its exact copies share."""
    keys: Array
    """A hash of the cells in which a plain difference rules a match out."""
    matches_a_row: float
    """How many a collection is expected to have."""
    among: Callable[[Indices], Proposer]
    """For some of the entries, which it numbers anew."""


@dataclass_transform(frozen_default=True, eq_default=False)
class _Frozen(ABC):  # noqa: B024
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Scorer(_Frozen):
    """Checks rows, encodes them, and scores two lots of them. A subclass is a frozen dataclass."""

    _: KW_ONLY
    columns: Columns
    calibration: Calibration | None = None
    usual: UsualRows | None = field(default=None, compare=False)
    prior: float | None = field(default=None, compare=False)
    """The share of matches among the training pairs, if that is known."""
    given: bool = field(default=False, compare=False)
    """Whether the user gave its parameters."""

    @property
    def kind(self) -> Kind:
        return "ratio"

    @property
    def symmetric(self) -> bool:
        """Whether swapping query and entry leaves the score as it is."""
        return True

    @property
    def least_loss(self) -> float:
        """Below this, minus the similarity is rounding error. Rewards make it minus infinity."""
        return -np.inf

    @property
    def pooling(self) -> Pooling | None:
        return None

    @property
    def needs_calibration(self) -> bool:
        """Whether its ratios are those of an estimated model, which are usually overconfident."""
        return self.kind == "ratio" and self.calibration is None

    @property
    def takes_sets(self) -> bool:
        """Whether a gallery by default takes a label's rows for one set, as a given model does."""
        return self.given

    def prior_log_odds(self, prior: float | None) -> float:
        """Of a user's ``prior``; by default of its own, or else of a half."""
        if prior is None:
            prior = self.prior if self.prior is not None and self.kind == "ratio" else 0.5
        return log_odds(prior)

    @property
    def curved(self) -> bool:
        return bool(self.calibration and self.calibration.curve)

    @property
    def spectrum(self) -> Doubles | None:
        """psi, if the items' ``vector`` holds the Fisher features of one Gaussian model."""
        return None

    @property
    def usual_of_rows(self) -> UsualRows | None:
        """What judges the rows of a scorer that has an `embedding`."""
        return self.usual

    def warn_if_unusual(self, rows: Rows, name: str, strictness: int = 0) -> None:
        if self.usual:
            self.usual.check(rows, name, strictness)

    def unusual_rows(self, rows: Rows) -> Mask | None:
        """Which checked rows are unlike those that it was fitted on; None if it cannot tell."""
        return self.usual.unusual(rows) if self.usual else None

    def checked(self, X: Rows, name: str) -> Rows:
        """`check`, for rows that are about to be scored."""
        self.warn_if_unusual(rows := self.check(X, name), name)
        return rows

    def check(self, X: Rows, name: str) -> Rows:
        """Validate rows. The result has a ``shape`` and can be indexed by row."""
        return self.columns.matrix(X, name)

    def dtype(self, rows: Rows) -> FloatType:
        """The type of the answers for checked rows."""
        return answer_dtype(rows)

    def keys(self, rows: Rows) -> Doubles:
        """A number for each checked row that depends on its content alone, to sample rows by."""
        return row_keys(rows, np.zeros(rows.shape[1]), np.ones(rows.shape[1]))

    @abstractmethod
    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        """One item a row, fit to be a query or an entry. It must share no memory with ``rows``."""

    def items_of(self, rows: Rows, dtype: FloatType) -> Items:
        """`encode` for a user's rows, with the unusual ones marked for `scores` to discount."""
        items, unusual = self.encode(rows, dtype), self.unusual_rows(rows)
        return items if unusual is None else items.extended(unusual=unusual.astype(FLOAT32))

    def embedding(self, sizes: Indices) -> Embedding | None:
        """`encode` as the core's steps, for queries against entries of these distinct sizes.

        With one, a call of a few rows needs no Python on its way. The scores must be bilinear.
        """
        return None

    @compiled
    def embedding_for_rows(self) -> Embedding | None:
        return self.embedding(np.ones(1, np.int64))

    def as_single_rows(self, items: Items) -> Items:
        """Queries that stand for entries: a set is taken for one row at its mean."""
        return Items(items.columns)

    def enrol(self, items: Items) -> Items:
        """Add columns that pay only for entries that are searched again and again."""
        return items

    @abstractmethod
    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        """The similarities before calibration. The queries have one size; entries may have any."""

    def scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        """The similarities: calibrated, and negative wherever an item is unusual."""
        scores = self.calibrated_scores(queries, entries, dtype)
        rows, columns = marked(queries), marked(entries)
        if rows is None and columns is None:
            return scores
        return Discount(
            scores,
            np.zeros(len(queries), bool) if rows is None else rows,
            np.zeros(len(entries), bool) if columns is None else columns,
        )

    def calibrated_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        """This is the one place where a calibration is applied."""
        scores = self.raw_scores(queries, entries, dtype)
        if self.calibration is None:
            return scores
        sizes, groups = entries.size_groups()
        scores = scores.mapped(*self.calibration.affine(queries.common_size(), sizes), groups)
        curve = self.calibration.curve
        return Bent(scores, curve.knots, curve.values, curve.slopes) if curve else scores

    def neighbours(self, queries: Items, entries: Items) -> Neighbours | None:
        """None if there is no quicker way to the likely pairs than a search."""
        return None

    def rules_out(self, scores: Floats) -> Mask:
        """Which scores say that two items never match, whatever other items say."""
        return np.zeros(len(scores), bool)

    def all_pairs(self, X: Rows) -> tuple[Scores, bool]:
        """Unchecked rows against each other, and whether one triangle of that says it all."""
        rows = self.checked(X, "X")
        items = self.items_of(rows, dtype := self.dtype(rows))
        return self.scores(items, items, dtype), self.symmetric

    def calibrated(self, calibration: Calibration | None) -> Self:
        return replace(self, calibration=calibration)

    @cached_property
    def gain(self) -> float:
        """The most by which the calibration magnifies a rounding error."""
        return 1.0 if self.calibration is None else self.calibration.gain

    @cached_property
    def identity(self) -> str:
        return identity((self, self.usual and self.usual.limits))

    def same_as(self, other: "Scorer") -> bool:
        return self is other or self.identity == other.identity


class BilinearScorer(Scorer):
    """``sum(signs * vector(x) * vector(y)) + bias(x) + bias(y)``.

    A subclass gives `embed`, and gets the precision rule, the screen and `Gallery.vectors`.
    """

    @property
    def signs(self) -> Doubles | None:
        """None stands for ones."""
        return None

    @abstractmethod
    def embed(self, rows: Array) -> tuple[Doubles, Doubles]:
        """New float64 arrays: ``(n, depth)`` C-ordered vectors, and ``(n,)`` biases."""

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        blocks = (self.embed(rows[block]) for block in row_blocks(*rows.shape))
        return collected((plain_entries(*block, dtype, self.gain) for block in blocks), len(rows))

    def enrol(self, items: Items) -> Items:
        return with_codes(items)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        own = queries["vector"], queries["length"], queries["bias"][:, None]
        return BilinearScores([Term(*own, entries, self.signs)], dtype)


class EvidenceScorer(Scorer):
    """One whose ratios follow from the evidence of sets (Minka, eqs. 11-15)."""

    @property
    def pooling(self) -> Pooling:
        return self

    @property
    def sums(self) -> tuple[str, ...] | None:
        """See `Pooling`."""
        return None

    @abstractmethod
    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        """See `Pooling`."""

    def encode_with_evidence(self, rows: Rows, dtype: FloatType) -> Items:
        """As `encode`, keeping whatever `log_evidence` needs beyond what scores do."""
        return self.encode(rows, dtype)

    def log_evidence(self, items: Items) -> Doubles:
        """The log evidence of each item, as one class. By default it is a column of the items."""
        return np.asarray(items["evidence"])

    def evidence_of_set(self, D: Rows) -> tuple[float, float]:
        """The log evidence of unchecked rows as one class, and as a class each."""
        items = self.encode_with_evidence(self.check(D, "D"), FLOAT64)
        if not len(items):
            return 0.0, 0.0
        pooled = self.pool(items, np.zeros(len(items), np.int64), 1, FLOAT64)
        return float(self.log_evidence(pooled)[0]), float(self.log_evidence(items).sum())


def pooled(pooling: Pooling, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
    """`Pooling.pool` for items from `Scorer.items_of`. A set keeps its share of unusual rows."""
    sets = pooling.pool(items, owners, n_sets, dtype)
    if "unusual" not in items.columns:
        return sets
    counts = np.bincount(owners, items["unusual"] * items.counts(), n_sets).round()
    return sets.extended(unusual=(counts / sets.counts()).astype(FLOAT32))


def marked(items: Items) -> Mask | None:
    """The items that are mostly of unusual rows, if there are any."""

    def compute() -> Mask | None:
        marks = items["unusual"] > 0.5
        return marks if marks.any() else None

    return items.remember("marked", compute) if "unusual" in items.columns else None


def sums_of(parts: Sequence[Scorer]) -> tuple[str, ...] | None:
    """`Pooling.sums` of items that hold those of several scorers."""
    each = [part.pooling.sums if part.pooling else None for part in parts]
    return tuple(name for own in each for name in own or ()) if all(each) else None
