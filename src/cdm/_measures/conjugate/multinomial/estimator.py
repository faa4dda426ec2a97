"""The evidence ratio of counts under a Dirichlet prior."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from cdm._measures.conjugate.estimator import ConjugateMeasure, check_parameters
from cdm._measures.conjugate.multinomial.counts import as_counts, check_counts, summed
from cdm._measures.conjugate.multinomial.fitting import fit_dirichlet
from cdm._measures.conjugate.multinomial.scorer import MultinomialScorer
from cdm._util.columns import Columns
from cdm._util.types import Doubles, Indices, Mask, Rows


class MultinomialCDM(ConjugateMeasure[MultinomialScorer]):
    """Compare vectors of counts, such as bags of words, by a Dirichlet prior learnt on classes.

    Each class has its own probabilities of the features, drawn from Dirichlet(`alpha_`). A
    shared rare word is strong evidence for one class, and length without shared words is
    evidence against. Rows may be SciPy sparse arrays or matrices, which are never made dense: a
    pair costs only the features that it shares. Counts need not be whole. A row of zeros has a
    log ratio of 0 with anything.

    `log_evidence` is the probability of the words in one given order, so it has no multinomial
    coefficients. They would cancel in every ratio.

    Parameters
    ----------
    calibrate : "auto", "curve", "affine" or bool
        Make the scores log ratios that hold on new classes, by a curve that is fitted on held-out
        ones. "affine" fits only a scale and an offset. With too few classes to hold some out,
        "auto" warns and stays cautious, and "curve" and True are errors.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    alpha_ : ndarray of shape (n_features,)
        Positive also for a column that is zero in training, so that new words count.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> topics, y = rng.dirichlet(np.full(50, 0.1), size=60), np.repeat(np.arange(60), 5)
    >>> X = rng.multinomial(30, topics[y])
    >>> measure = cdm.MultinomialCDM().fit(X[:250], y[:250])
    >>> measure.p_same(X[[250]], X[[251, 255]]).round(1)  # topics that it never saw
    array([[1., 0.]])
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    @classmethod
    def from_params(cls, alpha: ArrayLike) -> Self:
        """The exact, uncalibrated measure of a known prior, ready to use.

        Parameters
        ----------
        alpha : array-like of shape (n_features,)
            Positive.

        Examples
        --------
        >>> measure = cdm.MultinomialCDM.from_params([1, 1])
        >>> np.exp(measure.similarity([[1, 0]], [[1, 0], [0, 1]])).round(3)
        array([[1.333, 0.667]])
        """
        (checked,) = check_parameters(alpha=alpha)
        return cls._from_scorer(
            MultinomialScorer(checked, columns=Columns(cls.__name__, len(checked)))
        )

    @property
    def alpha_(self) -> Doubles:
        return np.array(self._fitted_record().alpha)

    def _check_values(self, X: Rows, name: str) -> Rows:
        return check_counts(X, name)

    def _learner(
        self, rows: Rows, codes: Indices, columns: Columns
    ) -> Callable[[Mask], MultinomialScorer]:
        class_counts = summed(as_counts(rows), codes, int(codes.max()) + 1)
        if not class_counts.nnz:
            raise ValueError("Every count in X is zero. Pass rows that hold some counts.")
        return lambda kept: MultinomialScorer(fit_dirichlet(class_counts[kept]), columns=columns)
