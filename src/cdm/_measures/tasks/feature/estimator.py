"""The canonical distance one feature at a time."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import Tags

from cdm._base.loss import LossMeasure
from cdm._heldout.leave_one_out import clearly_lower, neighbour_losses, rows_for_all_pairs
from cdm._measures.tasks.feature.levels import fit_feature, numbers_the_rows
from cdm._measures.tasks.feature.scorer import FeatureScorer
from cdm._measures.tasks.labels import classes_and_loss
from cdm._tables.reading import Table, read_table
from cdm._util.columns import Columns
from cdm._util.progress import progress
from cdm._util.types import FLOAT64, Indices, Labels, Mask, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_number, check_option, check_training_shape
from cdm._util.warn import warn


class FeatureCDM(LossMeasure[FeatureScorer]):
    """A distance for mixed tables: values are close if they predict the same classes.

    The class probabilities are counted for each column on its own (Minka section 2). That gives
    each column a distance in the units of the loss, and a ``p``-norm combines them. A column
    that matters only together with another gets little weight.

    It takes pandas and polars frames, arrays and lists as they come:

    - Numbers and times fall into ten bins of equal counts, and their probabilities are
      interpolated between the bins' medians. Infinity is an error.
    - Strings, booleans and categoricals have one set of probabilities a value.
    - A missing value (None, NaN, NA, null, masked) is a value of its own.
    - The class prior stands in for a category that training saw once or never, and for a missing
      value in a column that had none.
    - Constant columns and columns of unique ids are ignored.

    Parameters
    ----------
    form : {"difference", "expected_loss"}
        ``"difference"`` is the value difference: half the L1 distance between two values' class
        probabilities or, given a ``loss``, between their expected losses for each prediction. It
        is symmetric, and zero for equal values. ``"expected_loss"`` is Minka's eq. 4, which also
        counts against a neighbour whose values are ambiguous.
    p : {"auto", 1, 2}
        ``"auto"`` takes 2 if that clearly lowers the leave-one-out loss of the five nearest
        neighbours, among at most 2,000 training rows.
    categorical : "auto", or list of str, int or bool
        Columns of numbers that are codes and not quantities: their names, their positions, or a
        mask. Columns that do not hold numbers are categorical in any case. ``"auto"`` also takes
        integers as ids if none repeats in a range so narrow that measurements would; pass a list,
        even an empty one, to keep them as quantities.
    loss : array-like of shape (n_classes, n_classes) or "squared", optional
        ``loss[predicted, true]`` in the order of ``classes_``; 0/1 by default. ``"squared"``
        needs classes that are numbers.
    smoothing : "auto" or float
        The rows' worth of the class prior that is added to each value's counts. ``"auto"``
        chooses from 1 to 64 for each column, by leave-one-out likelihood.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    p_ : int
    is_categorical_ : ndarray of bool, shape (n_features,)
    is_ignored_ : ndarray of bool, shape (n_features,)

    Examples
    --------
    >>> X = [["red", 1.0], ["red", 1.0], ["pink", 1.0], ["pink", None], ["blue", 9], ["blue", 9]]
    >>> measure = cdm.FeatureCDM(p=1).fit(X, ["rose"] * 4 + ["iris"] * 2)
    >>> measure.distance([["red", 1.0]], [["pink", 1.0], ["blue", 1.0], ["teal", 1.0]]).round(2)
    array([[0.  , 0.67, 0.22]])
    """

    def __init__(
        self,
        *,
        form: Literal["difference", "expected_loss"] = "difference",
        p: Literal["auto", 1, 2] = "auto",
        categorical: Literal["auto"] | Iterable[str | int] = "auto",
        loss: Any = None,
        smoothing: Literal["auto"] | float = "auto",
        verbose: bool = False,
    ) -> None:
        self.form = form
        self.p = p
        self.categorical = categorical
        self.loss = loss
        self.smoothing = smoothing
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels) -> Self:
        """Count the classes for each value of each column.

        Parameters
        ----------
        X : frame or array-like of shape (n, n_features)
        y : array-like of shape (n,)
            Class labels of any type.
        """
        form = check_option(self.form, "form", ["difference", "expected_loss"])
        p, smoothing = _check_p(self.p), _check_smoothing(self.smoothing)
        table = read_table(X, "X")
        check_training_shape(table.shape)
        classes, labels, loss = classes_and_loss(y, table.shape[0], self.loss)
        categorical = _categorical_mask(self.categorical, table)

        features = {}
        with progress(self.verbose, "fitting", table.shape[1] + 1, "step") as advance:
            for place, column in enumerate(table.columns):
                if feature := fit_feature(column, categorical[place], labels, smoothing):
                    features[place] = feature
                advance(1)
            if not features:
                warn(
                    "Every column of X is constant or holds unique ids, so all distances are 0. "
                    "Pass columns whose values repeat, or numbers.",
                )
            columns = Columns.of(self, X, table.shape)
            scorer = FeatureScorer(features, loss, form == "expected_loss", 1, columns=columns)
            if p == 2 and scorer.least_loss < 0:
                raise ValueError("p=2 would square away the sign of a negative loss. Use p=1.")
            p = p or _choose_p(scorer, table, labels)
            advance(1)
        self._adopt(replace(scorer, p=p))
        self.classes_, self.p_, self.is_categorical_ = classes, p, categorical
        self.is_ignored_ = ~np.isin(np.arange(table.shape[1]), list(features))
        return self


def _choose_p(scorer: FeatureScorer, table: Table, labels: Indices) -> int:
    if scorer.least_loss < 0:
        return 1
    rows = rows_for_all_pairs(len(labels), 6 * len(scorer.features) * (labels.max() + 1))
    items = scorer.profiles.encode(scorer.positions(table)[rows])
    first, second = (
        neighbour_losses(
            scorer.profiles.scores(items, items, p, FLOAT64), labels[rows], scorer.loss
        )
        for p in (1, 2)
    )
    return 2 if clearly_lower(second, first) else 1


def _check_p(p: Any) -> int | None:
    if isinstance(p, str) and p == "auto":
        return None
    if isinstance(p, bool) or not np.isscalar(p) or p not in (1, 2):
        raise ValueError(f"p must be 'auto', 1 or 2, not {p!r}.")
    return 1 if p == 1 else 2


def _check_smoothing(smoothing: Any) -> float | None:
    if isinstance(smoothing, str) and smoothing == "auto":
        return None
    if isinstance(smoothing, str) or not 0 <= check_number(smoothing, "smoothing") < np.inf:
        raise ValueError(f"smoothing must be 'auto' or a finite number from 0, not {smoothing!r}.")
    return float(smoothing)


def _categorical_mask(categorical: Any, table: Table) -> Mask:
    mask: Mask = np.array([not column.numeric for column in table.columns])
    if isinstance(categorical, str) and categorical == "auto":
        # A lone column is not there as an id.
        mask |= [len(mask) > 1 and numbers_the_rows(column) for column in table.columns]
        return mask
    if isinstance(categorical, str) or not np.iterable(categorical):
        raise TypeError(f"categorical must be 'auto' or a list of columns, not {categorical!r}.")
    keys = list(categorical)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != len(mask):
            raise ValueError(f"categorical is a mask of {len(keys)} for {len(mask)} columns.")
        mask |= keys
        return mask
    names = {column.name: place for place, column in enumerate(table.columns)}
    for key in keys:
        place = names.get(key) if isinstance(key, str) else key
        if not isinstance(place, Integral) or not 0 <= int(place) < len(mask):
            raise ValueError(
                f"categorical has {key!r}, which is no column of X. Use the names of a frame's "
                f"columns, or positions from 0 to {len(mask) - 1}."
            )
        mask[int(place)] = True
    return mask
