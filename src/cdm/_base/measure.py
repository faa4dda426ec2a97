"""What every measure offers. Nothing here needs scikit-learn."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from cdm._base.scorer import Kind, Scorer
from cdm._base.small_calls import small_similarity
from cdm._engine import sinks
from cdm._engine.scores import Scores
from cdm._util.types import FLOAT64, Floats, Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_pairs, is_instance, is_nothing

# In the memo of a deep copy, this key asks whatever holds training rows to leave them behind.
WITHOUT_TRAINING_ROWS = -1

_T = TypeVar("_T")


class _TrainingPrior:
    """The share of matches among the training pairs, or 0.5 where none is known.

    It is the default ``prior`` of `p_same` and `distance`. Only ratio measures have one.
    """

    # It is no property, since a family that a user wrote may set a `prior_` of its own.
    def __get__(self, measure: "Measure | None", owner: type) -> float:
        if measure is None:
            return self  # type: ignore[return-value]
        if (scorer := measure._fitted_scorer()).kind != "ratio":
            raise AttributeError(f"This {owner.__name__} gives no log ratios, and has no prior_.")
        return 0.5 if scorer.prior is None else scorer.prior


class Measure:
    """The type of every measure: an estimator that compares two items.

    Use it in annotations and with ``isinstance``. To write a measure, subclass `EvidenceMeasure`.

    Examples
    --------
    >>> def best_match(measure: cdm.Measure, query, rows) -> int:
    ...     return int(measure.similarity([query], rows).argmax())
    >>> best_match(cdm.GaussianCDM.from_params([0], [[9]], [[1]]), [3], [[-3], [2]])
    1
    """

    if TYPE_CHECKING:

        def fit(self, X: Rows, y: Labels) -> Self: ...
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: Any) -> Self: ...

    prior_ = _TrainingPrior()

    def _fitted_scorer(self) -> Scorer:
        """The scorer, or a ``NotFittedError``."""
        raise NotImplementedError

    def _score_kind(self) -> Kind:
        """That of the scorer, which a measure may be able to tell before it is fitted."""
        return self._fitted_scorer().kind

    def similarity(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        """How alike two items are: higher is more alike, and it never saturates.

        For ratio measures it is the natural log of the evidence for one class over two. For
        task measures it is minus `distance`.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The queries.
        Y : array-like of shape (m, n_features), optional
            What they are compared with; by default, each other.
        pairs : array-like of int, shape (p, 2), optional
            Score only these rows of ``X`` against these rows of ``Y``.
        verbose : bool
            Show a progress bar.

        Returns
        -------
        ndarray of shape (n, m), or (p,) with ``pairs``
            float32 if both inputs are float32 or float16, and otherwise float64.
        """
        scorer = self._fitted_scorer()
        if pairs is None and not verbose and (few := small_similarity(scorer, X, Y)) is not None:
            return few
        if is_nothing(X) or is_nothing(Y):
            return _with_nothing(scorer, X, X if Y is None else Y, pairs)
        query_rows = scorer.checked(X, "X")
        entry_rows = query_rows if Y is None else scorer.checked(Y, "Y")
        dtype = np.promote_types(scorer.dtype(query_rows), scorer.dtype(entry_rows))

        def scores() -> Scores:
            queries = scorer.items_of(query_rows, dtype)
            entries = queries if Y is None else scorer.items_of(entry_rows, dtype)
            return scorer.scores(queries, entries, dtype)

        shape = query_rows.shape[0], entry_rows.shape[0]
        return sinks.matrix_or_pairs(shape, dtype, pairs, verbose, scores)

    @property
    def p_same(self) -> Callable[..., Floats]:
        """``p_same(X, Y=None, *, pairs=None)``: the probability of the same class.

        It takes a ``prior`` if the similarity is a log ratio, and is absent if it has no meaning.
        """
        if (kind := self._score_kind()) in ("ratio", "probability"):
            return self._p_same_of_ratios if kind == "ratio" else self._p_same_of_losses
        remedy = "Call recalibrate first" if kind == "raw" else "Use similarity"
        raise AttributeError(f"This {type(self).__name__} has no p_same. {remedy}.")

    @property
    def distance(self) -> Callable[..., Floats]:
        """``distance(X, Y=None, *, pairs=None)``: minus the similarity.

        If that is a log ratio, it is ``1 - p_same`` instead, and takes a ``prior``.
        """
        return self._distance_of_ratios if self._score_kind() == "ratio" else self._loss

    def _p_same_of_ratios(
        self,
        X: Rows,
        Y: Rows | None = None,
        *,
        pairs: Any = None,
        prior: float | None = None,
        verbose: bool = False,
    ) -> Floats:
        """The probability that two items are of the same class. Shapes as `similarity`.

        ``prior`` is that probability before looking at them: the share of your comparisons
        that you expect to be matches. By default it is `prior_`, that of the training pairs.
        """
        offset = self._fitted_scorer().prior_log_odds(prior)
        return sinks.to_probability(self.similarity(X, Y, pairs=pairs, verbose=verbose), 1, offset)

    def _distance_of_ratios(
        self,
        X: Rows,
        Y: Rows | None = None,
        *,
        pairs: Any = None,
        prior: float | None = None,
        verbose: bool = False,
    ) -> Floats:
        """The probability of different classes, ``1 - p_same``, accurate also when it is tiny.

        It rounds to 1 for most unrelated items, so rank by `similarity`.
        """
        offset = -self._fitted_scorer().prior_log_odds(prior)
        return sinks.to_probability(self.similarity(X, Y, pairs=pairs, verbose=verbose), -1, offset)

    def _p_same_of_losses(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        """The probability that two items are of the same class. Shapes as `similarity`.

        Present only where it is ``1 - distance``: for the expected 0/1 loss.
        """
        return to_p_same("probability", self.similarity(X, Y, pairs=pairs, verbose=verbose))

    def _loss(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        """The expected loss of giving a query the label of its neighbour.

        It is minus `similarity`, with the same arguments and shapes. It need not be symmetric,
        and an item need not be its own nearest neighbour.
        """
        return to_loss(self._fitted_scorer(), self.similarity(X, Y, pairs=pairs, verbose=verbose))

    @on_labelled_rows
    def score(self, X: Rows, y: Labels, *, verbose: bool = False) -> float:
        """One minus the equal error rate over all pairs of rows, for model selection.

        To judge a measure on classes that it has not seen, split with
        ``GroupKFold`` and ``groups=y``.
        """
        from cdm._heldout.all_pairs import all_pair_counts  # slow to import

        return 1 - all_pair_counts(*self._fitted_scorer().all_pairs(X), y, verbose)[0].eer()


def _with_nothing(scorer: Scorer, X: Rows, Y: Rows, pairs: Any) -> Floats:
    sides = [
        None if is_nothing(own) else scorer.check(own, name) for own, name in [(X, "X"), (Y, "Y")]
    ]
    height, width = (0 if rows is None else rows.shape[0] for rows in sides)
    dtype = next((scorer.dtype(rows) for rows in sides if rows is not None), FLOAT64)
    return np.empty(
        (height, width) if pairs is None else len(check_pairs(pairs, (height, width))), dtype
    )


def to_p_same(kind: Kind, similarity: Floats, prior_log_odds: float = 0.0) -> Floats:
    """In place, for the two kinds that have a probability."""
    if kind == "ratio":
        return sinks.to_probability(similarity, 1, prior_log_odds)
    similarity += 1
    return np.clip(similarity, 0, 1, out=similarity)


def to_loss(scorer: Scorer, similarity: Floats) -> Floats:
    """In place."""
    # Unlike negation, this gives no negative zero.
    loss: Floats = np.subtract(0, similarity, out=similarity)
    return np.maximum(loss, scorer.least_loss, out=loss)


def is_frozen(estimator: Any) -> bool:
    return is_instance(estimator, "sklearn.frozen", "FrozenEstimator")


def unfrozen(estimator: Any) -> Any:
    """The estimator inside any number of ``FrozenEstimator`` wrappers."""
    while is_frozen(estimator):
        estimator = estimator.estimator
    return estimator


def checked_measure(measure: object) -> Measure:
    """The measure, fitted or not, that an argument is or that it freezes."""
    inner = unfrozen(measure)
    if not isinstance(inner, Measure):
        raise TypeError(
            f"measure must be a measure such as cdm.GaussianCDM(), not {inner!r}. "
            "In place of a Pipeline use cdm.Preprocessed, and of a search its best_estimator_."
        )
    return inner


def scorer_of(measure: object) -> Scorer:
    return checked_measure(measure)._fitted_scorer()


def scoring_copy(measure: _T) -> _T:
    """A copy of a fitted measure that no later change reaches, and that holds no training rows."""
    scorer_of(measure)
    return copy.deepcopy(measure, {WITHOUT_TRAINING_ROWS: True})
