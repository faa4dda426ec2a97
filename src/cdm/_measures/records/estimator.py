"""Records and strings, by an evidence ratio with a term for each field."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from cdm._base.ratio import RatioMeasure
from cdm._engine import sinks
from cdm._graph.arguments import checked_knowledge, label_codes
from cdm._graph.knowledge import Knowledge
from cdm._measures.records.encoding import RecordRows
from cdm._measures.records.fitting import Excerpt, fit_records
from cdm._measures.records.pairs import rows_of_pairs
from cdm._measures.records.scorer import RecordScorer
from cdm._measures.records.summary import summary_of
from cdm._tables.reading import read_records
from cdm._util.columns import Columns
from cdm._util.progress import progress, silent
from cdm._util.thread_pools import one_blas_thread
from cdm._util.types import FLOAT64, Doubles, Labels, Rows
from cdm._util.validation import check_pairs, check_seed, check_training_shape

_CELLS_AT_ONCE = 2**20


class RecordCDM(RatioMeasure[RecordScorer]):
    """Whether two records, or two strings, describe the same person, place or thing.

    Each field gives evidence by how well it agrees, and a rare value counts for more than a common
    one. A missing cell counts for nothing. It needs no labels, and learns from any that it gets.
    Columns are matched by name, so a query may have them in another order, have more, or lack some.

    Parameters
    ----------
    comparisons : "auto" or dict
        Overrides some guesses, as in ``{"ssn": "key", "notes": None, ("lat", "lon"): "position"}``.
        The kinds are "text", "category", "code", "key", "number", "date", "position", "set" and
        "vector". Two rows whose keys plainly differ never match. None ignores a column.
    unlabelled : optional
        Rows with this label are used without one. A label of None always means that.
    random_state : int or RandomState, optional
        Seeds the sample of pairs that stands for all the unlikely ones.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    comparisons_ : dict
        The kind of every column, in the form of ``comparisons``.
    summary_ : str
        Each column's kind and weight, the placeholders found, and the share of duplicates.

    Examples
    --------
    >>> people = {
    ...     "name": ["Ada Lovelace", "Alan Turing", "Ada Lovlace", "Grace Hopper"],
    ...     "born": ["1815-12-10", "1912-06-23", "10 Dec 1815", "1906-12-09"],
    ... }
    >>> measure = cdm.RecordCDM().fit(people)
    >>> measure.comparisons_
    {'name': 'text', 'born': 'date'}
    >>> cdm.Clustering(measure).fit_predict(people)
    array([0, 1, 0, 2])
    """

    def __init__(
        self,
        comparisons: Literal["auto"] | Mapping[Any, str | None] = "auto",
        *,
        unlabelled: Any = -1,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.comparisons = comparisons
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Rows, y: Labels = None, *, apart: Labels = None, verdicts: Any = None) -> Self:
        """Learn from two rows or more, with a label for all of them, for some, or for none.

        Parameters
        ----------
        X : table or n strings
            A pandas, polars or Dask frame, an Arrow table, a dict of columns or a list of dicts.
        y : array-like of shape (n,), optional
            Class labels of any type.
        apart : array-like of shape (n,), optional
            Each row's source, or -1 or None. No source holds a duplicate of one of its own rows.
        verdicts : frame or array, optional
            Rows of ``left``, ``right`` and ``same``: two positions and an answer, or a blank.
        """
        table = read_records(X, "X")
        check_training_shape(table.shape)
        labels = label_codes(y, table.shape[0], self.unlabelled)
        knowledge = checked_knowledge(labels, apart, verdicts, "y")
        return self._fit(RecordRows.of(table, "X"), table.names, knowledge)

    def fit_pairs(self, A: Rows, B: Rows, same: ArrayLike | None = None) -> Self:
        """Learn from pairs. Rows that no chain of matches joins are taken to differ.

        Parameters
        ----------
        A, B : as ``X`` of `fit`, with p rows each
            Row i of each makes pair i. Equal rows are taken to be one item.
        same : array-like of bool, shape (p,), optional
            Whether each pair is a match. By default all are.
        """
        return self._fit(*rows_of_pairs(A, B, same))

    def _fit(
        self,
        rows: RecordRows,
        names: tuple[str, ...] | None,
        knowledge: Knowledge,
        excerpt: Excerpt | None = None,
    ) -> Self:
        columns = Columns(type(self).__name__, rows.shape[1], names)
        seed = check_seed(self.random_state)
        # BLAS has little to do here, and its idle threads would spin against the core's.
        with progress(self.verbose, "fitting", None, "pair") as advance, one_blas_thread():
            fit = fit_records(rows, self.comparisons, knowledge, columns, seed, advance, excerpt)
        kinds = {own.sources: own.kind for own in fit.scorer.fields}
        chosen: dict[Any, str | None] = {}
        for name in rows.cells:
            sources = next((own for own in kinds if name in own), (name,))
            chosen[sources if len(sources) > 1 else name] = kinds.get(sources)
        self._adopt(fit.scorer)
        self.comparisons_, self.summary_ = chosen, summary_of(fit, knowledge)
        return self

    def contributions(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None
    ) -> dict[str, Doubles]:
        """Each field's evidence in nats, by name: why two rows match, or do not.

        Arguments and shapes are those of `similarity`, to which the terms add up. A missing field
        has 0. The term "overall" is what the two records say as wholes.
        """
        scorer = self._fitted_scorer()
        queries = scorer.encode(scorer.check(X, "X"), FLOAT64)
        entries = queries if Y is None else scorer.encode(scorer.check(Y, "Y"), FLOAT64)
        shape = len(queries), len(entries)
        listed = None if pairs is None else check_pairs(pairs, shape)
        count, width = shape[0] * shape[1] if listed is None else len(listed), len(scorer.fields)
        terms, scores = (
            sinks.allocate((width + 1, count), FLOAT64),
            scorer.scores(queries, entries, FLOAT64),
        )
        for start in range(0, count, step := _CELLS_AT_ONCE // width + 1):
            places = np.arange(start, min(start + step, count))
            some = (
                np.column_stack(np.divmod(places, shape[1])) if listed is None else listed[places]
            )
            terms[:width, places] = scorer.field_terms(queries, entries, some).T
            terms[width, places] = scores.at(some, silent) - terms[:width, places].sum(axis=0)
        names = [own.name + "'" * (own.name == "overall") for own in scorer.fields]
        both = zip([*names, "overall"], terms, strict=True)
        return {
            name: np.asarray(own.reshape(shape) if listed is None else own) for name, own in both
        }
