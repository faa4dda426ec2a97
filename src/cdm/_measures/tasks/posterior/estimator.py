"""The canonical distance of class posteriors that are estimated from labelled rows."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, _safe_indexing, get_tags

from cdm._base.loss import LossMeasure
from cdm._base.parts import fitted_copy
from cdm._base.scorer import Kind
from cdm._heldout.all_pairs import all_pair_counts
from cdm._measures.gaussian.statistics import class_statistics
from cdm._measures.tasks.calls import task_rows
from cdm._measures.tasks.checks import check_losses, is_zero_one
from cdm._measures.tasks.losses import loss_matrix
from cdm._measures.tasks.posterior.discriminant import Discriminant, fit_discriminant
from cdm._measures.tasks.posterior.labels import TaskLabels, labels_by_task
from cdm._measures.tasks.posterior.scorer import PosteriorScorer
from cdm._util.columns import Columns
from cdm._util.progress import progress
from cdm._util.types import Array, Labels, Rows
from cdm._util.validation import check_matrix, check_option, check_training_shape


class PosteriorCDM(LossMeasure[PosteriorScorer]):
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

        sizes, columns = [len(each) for each in classes], Columns.of(self, X, rows.shape)
        of_tasks = None if self.form == "difference" else matrices
        self._adopt(PosteriorScorer(models, sizes, of_tasks, columns=columns))
        self.classes_ = classes if several else classes[0]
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
        if (scorer := self._fitted_scorer()).built_in:
            raise AttributeError("estimators_ exists only when an estimator is given.")
        return list(scorer.models)

    def score(self, X: Rows, y: Labels, *, verbose: bool = False) -> float:
        """One minus the equal error rate over all pairs of rows, for model selection.

        For a 2-D ``y`` it is the mean over the tasks, each on the rows that it labels.
        """
        scorer, rates = self._fitted_scorer(), []
        rows = scorer.check(X, "X")
        items = scorer.encode(rows, dtype := scorer.dtype(rows))
        for task in labels_by_task(y, len(items))[0]:
            own = items if task.rows is None else items.take(task.rows)
            scores = scorer.scores(own, own, dtype)
            rates.append(all_pair_counts(scores, scorer.symmetric, task.codes, verbose)[0].eer())
        return 1 - float(np.mean(rates))

    def _score_kind(self) -> Kind:
        if self._fit_record is not None:
            return self._fit_record.kind
        return "probability" if self.form == "expected_loss" and is_zero_one(self.loss) else "loss"


def _gaussian(rows: Array, task: TaskLabels) -> Discriminant:
    if len(task.classes) == len(task.codes):
        raise ValueError(
            f"Every class of {task.name} has one row, so the spread within a class is unknown. "
            "Pass class labels, not identifiers or real values."
        )
    codes = np.zeros(len(rows), np.int64)
    codes[slice(None) if task.rows is None else task.rows] = task.codes
    return fit_discriminant(class_statistics(rows, codes, len(task.classes), task.rows))
