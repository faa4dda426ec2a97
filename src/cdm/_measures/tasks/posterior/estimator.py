"""The canonical distance of class posteriors that are estimated from labelled rows."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, _safe_indexing, get_tags

from cdm._base.loss import TaskMeasure, is_non_negative, is_symmetric, loss_matrix
from cdm._base.parts import fitted_copy
from cdm._core.forms.per_task import SquaredDifferences
from cdm._engine.bilinear import BilinearScores, plain_entries, with_codes
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._heldout.all_pairs import all_pair_counts
from cdm._measures.gaussian.statistics import class_statistics
from cdm._measures.tasks.calls import fitted_task_rows, once_a_row, task_dtype, task_rows
from cdm._measures.tasks.checks import check_losses, check_probabilities, is_zero_one
from cdm._measures.tasks.expected_loss import ExpectedLoss
from cdm._measures.tasks.posterior.discriminant import Discriminant, fit_discriminant
from cdm._measures.tasks.posterior.labels import TaskLabels, labels_by_task
from cdm._util.progress import progress
from cdm._util.saveable import saved_as
from cdm._util.types import Array, Doubles, FloatType, Labels, Rows
from cdm._util.validation import check_matrix, check_option, check_training_shape, record_columns


@saved_as("PosteriorCDM")
class PosteriorCDM(TaskMeasure):
    """The canonical distance of estimated class probabilities, for one task or several.

    This is Minka's section 2. Under the expected loss, a query's nearest neighbours are the most
    certain members of its likeliest class, not the rows most like it. So k-NN with this measure
    is about as accurate as the classifier itself, and it knows only the classes it was fitted on.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
        A clone is fitted for each task; ``FrozenEstimator`` keeps a fitted one as it is. It gets
        the rows as they come, so a pipeline may take frames or text. The default is Gaussian
        classes with a shared covariance (eqs. 7-10), by maximum likelihood. With fewer than ten
        rows a column, beyond one for each class, its correlations are shrunk towards zero.
    loss : None, "squared", array-like of shape (n_classes, n_classes), or a list of these
        ``loss[predicted, true]``, in the order of `classes_`, is the cost of taking the
        neighbour's class when the query's is the true one. None is the 0/1 loss, the only one with
        `p_same`. ``"squared"`` needs classes that are numbers. A list gives each task its own.
    form : {"expected_loss", "difference"}
        Eq. 4, averaged over the tasks; or Short and Fukunaga's Euclidean distance between two
        rows' probabilities, as a root mean square over the tasks. That is a pseudometric, better
        for retrieving similar rows, and has neither a loss nor `p_same`.
    verbose : bool
        Show a progress bar over the tasks in `fit`.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each column of a 2-D ``y``
    estimators_ : list
        The fitted classifier of each task, if ``estimator`` was given.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["a", "a", "b", "a", "b", "b"]
    >>> cdm.PosteriorCDM().fit(X, y).distance([[2]], [[2], [0]]).round(2)
    array([[0.44, 0.33]])
    >>> cdm.PosteriorCDM(form="difference").fit(X, y).distance([[2]], [[2], [0]]).round(2)
    array([[0.  , 0.42]])
    """

    _models: list[Any]  # for each task, a Discriminant or a classifier
    _sizes: list[int]  # of each task, in classes
    _matrices: list[Doubles | None] | None  # None under form="difference"; an item is None for 0/1

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: Any = None,
        form: Literal["expected_loss", "difference"] = "expected_loss",
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.form = form
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(self, X: Rows, y: Labels) -> Self:
        """Estimate the class probabilities of each task.

        Parameters
        ----------
        X : array-like of shape (n, n_features), or whatever ``estimator`` takes
        y : array-like of shape (n,) or (n, n_tasks)
            Labels of any type, of at least two classes in each task. In a 2-D ``y``, None or NaN
            leaves a row out of that task.
        """
        self._check_settings()
        built_in = self.estimator is None
        rows = check_matrix(X, "X") if built_in else task_rows(X, "X", finite=False)
        check_training_shape(rows.shape if len(rows.shape) > 1 else (len(rows), 1))
        tasks, several = labels_by_task(y, rows.shape[0])
        losses = check_losses(self.loss, len(tasks))
        models, classes, matrices = [], [], []
        with progress(self.verbose, "fitting", len(tasks), "task") as advance:
            for task, loss in zip(tasks, losses, strict=True):
                if not isinstance(self.estimator, FrozenEstimator):
                    task.require_two_classes()
                if built_in:
                    models.append(_gaussian(rows, task))
                    classes.append(task.classes)
                else:
                    own = rows if task.rows is None else _safe_indexing(rows, task.rows)
                    models.append(fitted_copy(self.estimator, own, task.targets(), "estimator"))
                    classes.append(task.classes_of(models[-1]))
                matrices.append(None if loss is None else loss_matrix(loss, classes[-1]))
                advance(1)

        record_columns(self, X, rows.shape[-1])
        if len(rows.shape) == 1:
            del self.n_features_in_
        self.classes_ = classes if several else classes[0]
        self._models, self._sizes = models, [len(each) for each in classes]
        self._matrices = None if self.form == "difference" else matrices
        return self

    def _check_settings(self) -> None:
        form = check_option(self.form, "form", ("expected_loss", "difference"))
        if form == "difference" and self.loss is not None:
            raise ValueError('form="difference" has no loss. Drop loss, or use "expected_loss".')
        estimator = self.estimator
        usable = all(hasattr(estimator, method) for method in ("fit", "predict_proba"))
        if estimator is not None and (isinstance(estimator, type) or not usable):
            raise TypeError(
                f"estimator must be a classifier instance with predict_proba, not {estimator!r}. "
                "CalibratedClassifierCV gives that to any classifier."
            )

    @property
    def estimators_(self) -> list[Any]:
        self._check_fitted()
        if self._built_in:
            raise AttributeError("estimators_ exists only when an estimator is given.")
        return list(self._models)

    def score(self, X: Rows, y: Labels, *, verbose: bool = False) -> float:
        """One minus the equal error rate over all pairs of rows, for model selection.

        For a 2-D ``y`` it is the mean over the tasks, each on the rows that it labels.
        """
        items, dtype = self._items(X)
        rates = []
        for task in labels_by_task(y, len(items))[0]:
            own = items if task.rows is None else items.take(task.rows)
            scores = self._scores(own, own, dtype)
            rates.append(all_pair_counts(scores, task.codes, self._symmetric, verbose)[0].eer())
        return 1 - float(np.mean(rates))

    @property
    def _built_in(self) -> bool:
        return isinstance(self._models[0], Discriminant)

    @property
    def _symmetric(self) -> bool:
        return all(map(is_symmetric, self._matrices or []))

    @property
    def _non_negative(self) -> bool:
        return all(map(is_non_negative, self._matrices or []))

    @property
    def _gives_p_same(self) -> bool:
        if hasattr(self, "_matrices"):
            return self._matrices is not None and is_zero_one(self._matrices)
        return self.form == "expected_loss" and is_zero_one(self.loss)

    def _check_rows(self, X: Rows, name: str) -> Rows:
        if self._built_in:
            return super()._check_rows(X, name)
        return fitted_task_rows(self, X, name, finite=False)

    def _dtype(self, rows: Rows) -> FloatType:
        return task_dtype(rows)

    def _posteriors(self, rows: Rows) -> list[Array]:
        if self._built_in:
            return [model.posteriors(rows) for model in self._models]
        if not rows.shape[0]:  # Estimators refuse to predict for no rows.
            return [np.empty((0, size)) for size in self._sizes]
        apply, name, posteriors = once_a_row(rows, frames=True), "estimator.predict_proba", []
        for model, size in zip(self._models, self._sizes, strict=True):
            output = apply(model.predict_proba, name)
            if output.shape[1:] != (size,):
                raise ValueError(f"{name} has shape {output.shape}, but must give {size} classes.")
            posteriors.append(check_probabilities(output, name)[0])
        return posteriors

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        vectors = np.ascontiguousarray(np.hstack(self._posteriors(rows)), np.float64)
        if self._matrices is None:
            return Items({"posterior": vectors})
        return plain_entries(vectors, np.zeros(len(vectors)), dtype)

    def _enrol(self, items: Items) -> Items:
        return items if self._matrices is None else with_codes(items)

    def _scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        weight = -1 / len(self._sizes)
        if self._matrices is None:
            weights = np.full(sum(self._sizes), weight)
            form = SquaredDifferences(queries["posterior"], entries["posterior"], weights, True)
            return Compiled(form, dtype)
        loss = ExpectedLoss(self._sizes, self._matrices, np.full(len(self._sizes), weight))
        return BilinearScores([loss.term(queries["vector"], entries)], dtype)


def _gaussian(rows: Array, task: TaskLabels) -> Discriminant:
    if len(task.classes) == len(task.codes):
        raise ValueError(
            f"Every class of {task.name} has one row, so the spread within a class is unknown. "
            "Pass class labels, not identifiers or real values."
        )
    codes = np.zeros(len(rows), np.int64)
    codes[slice(None) if task.rows is None else task.rows] = task.codes
    return fit_discriminant(class_statistics(rows, codes, len(task.classes), task.rows))
