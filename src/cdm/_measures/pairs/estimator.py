"""Bayesian similarity, learnt directly from pairs (Breuel, sections 2, 5 and 6)."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from cdm._base.ratio import RatioMeasure
from cdm._base.scorer import Scorer
from cdm._base.suspects import Suspects, find_suspects
from cdm._measures.gaussian.space import GaussianSpace
from cdm._measures.pairs.classifier_scorer import ClassifierScorer, check_classifier
from cdm._measures.pairs.fitting import (
    choose_penalty,
    descent_from,
    generative_start,
    quadratic_scorer,
    with_caution,
)
from cdm._measures.pairs.training_pairs import LEAST_CLASSES, BatchLesson, Lesson, PairLesson
from cdm._util.columns import Columns
from cdm._util.labels import by_first_appearance, check_labels, class_codes
from cdm._util.progress import progress
from cdm._util.types import Array, Indices, Labels, Mask, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_matrix, check_number, check_seed, check_training_shape
from cdm._util.warn import warn


class PairCDM(RatioMeasure[Scorer]):
    """Learn whether two items are of the same class from pairs that are and pairs that are not.

    The similarity is a log evidence ratio, whatever the share of matches in training. By default
    it is a symmetric quadratic function of the two rows, which starts as that of `GaussianCDM` and
    is trained by logistic regression on the pairs. It searches as fast as `GaussianCDM`.

    Parameters
    ----------
    classifier : scikit-learn classifier, optional
        Train a clone of this on symmetric features of sampled pairs instead. It can learn any
        shape of class, but every score is then a prediction, which is far slower.
    penalty : "auto" or float
        How strongly the quadratic model is held to its start; infinity keeps it there. "auto"
        chooses on held-out classes, batches or pairs. Unused with a classifier.
    random_state : int or RandomState, optional
        Seeds the folds, the sampling, and a classifier that has no seed. None is a fixed seed.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    penalty_ : float or None
        The penalty in use, whether given or chosen. None with a classifier.
    classifier_ : estimator or None
        The fitted classifier.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.
        After `fit_pairs`, the pairs that held a wild value.

    Notes
    -----
    The start is fitted on all the rows. Training then uses all pairs of up to 4,000 sampled rows
    (with batches, lists or a classifier, up to 50,000 pairs of each kind), changes the 128 most
    telling directions, and takes at most 50 steps of L-BFGS.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(np.arange(100), 5)
    >>> X = 3 * rng.normal(size=(100, 8))[y] + rng.normal(size=(500, 8))
    >>> measure = cdm.PairCDM().fit(X[:400], y[:400])
    >>> measure.p_same(X[[400]], X[[401, 405]]).round(1)  # classes that it never saw
    array([[1., 0.]])
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        penalty: Literal["auto"] | float = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.classifier = classifier
        self.penalty = penalty
        self.random_state = random_state
        self.verbose = verbose

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels, *, batch: Labels = None) -> Self:
        """Learn from the pairs of labelled rows.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,)
            Class labels of any type.
        batch : array-like of shape (n,), optional
            Each row's batch, such as its writer or its camera. Only rows of one batch are paired,
            so labels need mean nothing across batches, and the scores are meant for two rows of
            one batch, which may be new (Breuel's theorem 2).
        """
        rows = check_matrix(X, "X")
        check_training_shape(rows.shape)
        classes, codes = class_codes(y, len(rows))
        batches = None if batch is None else class_codes(batch, len(rows), "batch")[1]
        suspects = find_suspects(rows, codes, labels=batch is None).report()
        rows, codes = suspects.without(rows)
        if batches is None:
            lesson = Lesson(rows, codes, self._seed())
        else:
            batches = np.unique(batches[suspects.kept], return_inverse=True)[1]
            codes = np.unique(batches * len(classes) + codes, return_inverse=True)[1]
            if codes.max() == batches.max() or codes.max() + 1 == len(rows):
                raise ValueError(
                    "Within batches, y gives only pairs of one kind. Pass a batch that has two "
                    "classes, and a batch that has two rows of one class."
                )
            lesson = BatchLesson(rows, codes, self._seed(), batches)
        return self._learn(lesson, X, suspects.rows)

    def fit_pairs(self, A: Rows, B: Rows, same: ArrayLike) -> Self:
        """Learn from matched and unmatched pairs, where there are no classes (Breuel, section 6).

        Parameters
        ----------
        A, B : array-like of shape (p, n_features)
            Row i of each makes pair i, in either order. Equal rows are taken to be one item.
        same : array-like of bool, shape (p,)
            Whether each pair is a match. Any share may be, but within each kind the pairs should
            be typical: scores learnt from hard cases alone are ratios for such cases.

        Examples
        --------
        >>> rng = np.random.default_rng(0)
        >>> first, other = 3 * rng.normal(size=(2, 400, 4))
        >>> same = np.arange(400) < 100
        >>> A = first + rng.normal(size=(400, 4))
        >>> B = np.where(same[:, None], first, other) + rng.normal(size=(400, 4))
        >>> measure = cdm.PairCDM().fit_pairs(A, B, same)
        >>> measure.p_same([[4, 4, 4, 4]], [[4, 4, 5, 4], [-4, 4, 0, 0]]).round(1)
        array([[1., 0.]])
        """
        first, second = check_matrix(A, "A"), check_matrix(B, "B")
        if first.shape != second.shape or not first.shape[1]:
            raise ValueError(
                f"A has shape {first.shape} and B {second.shape}. Pass one row of each for every "
                "pair, with the same columns, at least one."
            )
        if hasattr(A, "columns") and list(A.columns) != list(getattr(B, "columns", A.columns)):
            raise ValueError("B has other columns than A. Pass the same ones, in the same order.")
        matched = check_labels(same, len(first), "same")
        if not np.isin(matched, [0, 1]).all() or len(np.unique(matched)) < 2:
            raise ValueError(
                "same must be True or 1 for a match and False or 0 otherwise, with some of each."
            )
        wild = _pairs_with_wild_cells(first, second, matched == 1)
        if len(wild):
            first, second, matched = (np.delete(own, wild, 0) for own in (first, second, matched))
        return self._learn(PairLesson.of(first, second, matched == 1, self._seed()), A, wild)

    def _seed(self) -> int:
        return 0 if self.random_state is None else check_seed(self.random_state)

    def _given_penalty(self) -> float | None:
        if isinstance(self.penalty, str) and self.penalty == "auto":
            return None
        if isinstance(self.penalty, str) or check_number(self.penalty, "penalty") < 0:
            raise ValueError(f"penalty must be 'auto' or at least 0, not {self.penalty!r}.")
        return float(self.penalty)

    def _learn(self, lesson: Lesson, X: Rows, suspects: Indices) -> Self:
        penalty, quadratic = self._given_penalty(), self.classifier is None
        if not quadratic:
            check_classifier(self.classifier)
        scorer: Scorer
        columns = Columns.of(self, X, lesson.rows.shape)
        with progress(self.verbose, "fitting", None, "step") as advance:
            choosing = quadratic and penalty is None
            # Length normalisation would distort a style, and hide the lengths from a classifier.
            may_normalise = quadratic and not isinstance(lesson, BatchLesson)
            generative, folds = generative_start(
                lesson, advance, with_folds=choosing, may_normalise=may_normalise
            )
            if choosing:
                _warn_if_scarce(lesson, len(folds))
            if not lesson.listed(generative.sample, 1).has_both_kinds:
                raise ValueError(
                    "Matched or unmatched pairs are so rare that the sample of rows has none. "
                    "Drop the rows that give only pairs of the common kind."
                )
            space = GaussianSpace(generative.model, generative.length_norm)
            if quadratic:
                if penalty is None:
                    penalty = choose_penalty(lesson, folds, advance)
                parameters = None
                if penalty < math.inf:
                    parameters = descent_from(generative, lesson).run(penalty, advance)
                scorer = quadratic_scorer(space, generative.start, parameters, columns)
            else:
                scorer = ClassifierScorer.fitted(
                    space, self.classifier, generative, lesson, columns
                )
        is_gaussian = quadratic and penalty == math.inf and not lesson.holds_out_rows
        scorer = with_caution(scorer, lesson, generative.curve if is_gaussian else None)
        self._adopt(scorer, lesson.rows, lesson.codes)
        self.suspects_ = suspects
        self.penalty_ = penalty if quadratic else None
        self.classifier_ = getattr(scorer, "classifier", None)
        return self


def _pairs_with_wild_cells(first: Array, second: Array, same: Mask) -> Indices:
    own = np.arange(len(same))
    codes = np.r_[own, np.where(same, own, len(same) + own)]
    found = find_suspects(np.vstack([first, second]), codes, labels=False)
    pairs = by_first_appearance(found.wild % len(same))[0]
    if len(np.unique(np.delete(same, pairs))) < 2:
        return pairs[:0]
    return Suspects(own // 2, pairs, found.wild_columns).report().rows


def _warn_if_scarce(lesson: Lesson, n_folds: int) -> None:
    if n_folds < 2:
        effect = "the generative start is kept, and probabilities may be overconfident"
    elif lesson.holds_out_rows:
        effect = (
            f"with fewer than {LEAST_CLASSES} repeated classes the penalty is chosen on held-out "
            "rows, which suits these classes and may not suit others"
        )
    else:
        return
    warn(
        f"There are too few classes or pairs to hold some out: {effect}. Add more, or set penalty.",
    )
