"""The canonical distance, estimated around each query."""

from typing import Any, Literal, Self

from cdm._base.loss import LossMeasure
from cdm._engine.items import Items
from cdm._engine.scores import Compiled
from cdm._heldout.leave_one_out import (
    clearly_lower,
    neighbour_losses,
    rows_for_all_pairs,
    rows_for_search,
    searched_losses,
)
from cdm._measures.tasks.labels import classes_and_loss
from cdm._measures.tasks.local.scorer import LocalScorer, LocalSpace
from cdm._measures.tasks.local.scores import LocalScores, Training, nearness
from cdm._util.columns import Columns
from cdm._util.progress import Advance, progress
from cdm._util.types import FLOAT64, Array, Doubles, Indices, Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_count, check_matrix, check_option, check_training_shape


class LocalCDM(LossMeasure[LocalScorer]):
    """The expected loss under class probabilities that are estimated around each query.

    The query's ``n_local`` nearest training rows, by Euclidean distance and with tricube weights,
    give Gaussian classes with one covariance, shrunk halfway to a sphere (Minka section 2). The
    ball around the query that just holds those rows is its neighbourhood.

    - A row **inside** the neighbourhood, training row or not, is at the distance of Minka's
      eq. 4 under the local probabilities. Less than 1e-9 of the range of the loss is added, so
      that the nearer of two equally good rows comes first.
    - For a row **outside**, the local model says nothing. Its distance is the largest loss, plus
      the range of the loss times its squared Euclidean distance, in units of a typical training
      row's distance from the centre. So it ranks after every row inside, and by nearness.

    A distance thus depends on the two rows and the training rows alone. It is not symmetric, and
    there is no ``p_same``. Columns that are constant in training are ignored.

    Parameters
    ----------
    n_local : "auto" or int
        The training rows in a neighbourhood. If there are fewer, all are used. ``"auto"`` starts
        from a fifth of the rows, but from 50 to 100. It takes a third of that, or three times as
        many, if that clearly lowers the leave-one-out loss of at most 1,000 rows.
    loss : array-like of shape (n_classes, n_classes) or "squared", optional
        ``loss[predicted, true]`` in the order of ``classes_``; 0/1 by default. ``"squared"``
        needs classes that are numbers.
    standardize : "auto" or bool
        Whether to divide each column by its standard deviation. ``"auto"`` does so if that
        clearly lowers the leave-one-out loss of the five nearest Euclidean neighbours, among at
        most 2,000 training rows.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_local_ : int
    standardize_ : bool

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [5], [6], [7]]
    >>> measure = cdm.LocalCDM(6).fit(X, list("aaaabbbb"))
    >>> measure.distance([[3]], [[1], [3], [5], [9]]).round(2)
    array([[ 0.12,  0.21,  0.88, 10.  ]])
    """

    def __init__(
        self,
        n_local: Literal["auto"] | int = "auto",
        *,
        loss: Any = None,
        standardize: Literal["auto"] | bool = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_local = n_local
        self.loss = loss
        self.standardize = standardize
        self.verbose = verbose

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels) -> Self:
        """Keep a copy of the rows and choose the settings. Local models are fitted per query.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,)
            Class labels of any type.
        """
        standardize = check_option(self.standardize, "standardize", ["auto", True, False])
        rows = check_matrix(X, "X")
        check_training_shape(rows.shape)
        if isinstance(self.n_local, str):
            check_option(self.n_local, "n_local", ["auto"])
            n_local = None
        else:
            n_local = min(check_count(self.n_local, "n_local", least=2), len(rows))
        classes, labels, loss = classes_and_loss(y, len(rows), self.loss)
        with progress(self.verbose, "fitting", None, "step") as advance:
            if standardize == "auto":
                standardize = _standardizing_helps(rows, labels, loss)
            space = LocalSpace.of(rows, standardize)
            training = Training(dict(space.points(rows).columns), labels, len(classes), loss)
            advance(1)
            n_local = n_local or _choose_n_local(training, advance)
        self._adopt(LocalScorer(space, training, n_local, columns=Columns.of(self, X, rows.shape)))
        self.classes_, self.n_local_, self.standardize_ = classes, n_local, standardize
        return self


def _choose_n_local(training: Training, advance: Advance) -> int:
    rows = Items(training.columns)
    usual = min(max(len(rows) // 5, 50), 100)
    if len(rows) <= usual:
        return len(rows)
    sizes = [usual, usual // 3, min(3 * usual, len(rows) - 1)]
    own = rows_for_search(len(rows), training.fit_cost(sizes[-1]) + 4 * rows["point"].size)
    queries, losses = rows.take(own).extended(own=own), {}
    for size in sizes:
        scores = LocalScores(queries, rows, FLOAT64, training, size)
        losses[size] = searched_losses(scores, own, training.labels, training.loss)
        advance(1)
    better = [size for size in sizes if clearly_lower(losses[size], losses[usual])]
    return min(better, key=lambda size: losses[size].mean(), default=usual)


def _standardizing_helps(rows: Array, labels: Indices, loss: Doubles | None) -> bool:
    chosen = rows_for_all_pairs(len(rows), 2 * rows.shape[1])

    def losses(standardize: bool) -> Doubles:
        items = LocalSpace.of(rows, standardize).points(rows[chosen])
        return neighbour_losses(Compiled(nearness(items, items), FLOAT64), labels[chosen], loss)

    return clearly_lower(losses(True), losses(False))
