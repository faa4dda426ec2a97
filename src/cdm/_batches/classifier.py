"""Classifying rows together with the others of their batch (Breuel, section 5)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from cdm._base.estimator import Estimator, costly
from cdm._batches.estimation import fit_style
from cdm._batches.model import StyleModel
from cdm._engine import sinks
from cdm._engine.scores import Tiled
from cdm._measures.gaussian.model import model_from_covariances
from cdm._measures.gaussian.settings import ShrinkageSetting, check_shrinkage
from cdm._util.columns import Columns
from cdm._util.labels import accuracy, check_discrete, class_codes
from cdm._util.progress import progress
from cdm._util.types import Array, Doubles, Floats, Indices, Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import (
    answer_dtype,
    check_count,
    check_matrix,
    check_training_shape,
    missing_values,
)

_JOINT_VALUES_A_BLOCK = 2**18


class BatchClassifier(ClassifierMixin, Estimator[StyleModel]):  # type: ignore[misc]
    """Classify rows that come in batches, each with a style of its own: a speaker, font or scanner.

    A row is its class's mean, plus its batch's style, plus noise; style and noise are normal. The
    rows of a new batch reveal its style between them, labelled or not, so they are classified
    together (Breuel, eq. 15).

    Parameters
    ----------
    shrinkage : "auto", float or (float, float)
        From 0 to 1: how far the noise is moved towards a sphere, and how far the style's spectrum
        is flattened. One number sets both. "auto" chooses on batches that it leaves out.
    class_prior : array-like of shape (n_classes,), optional
        The probabilities of `classes_`; by default, their shares of the training rows.
    beam_width : int
        The labellings of a batch that are kept. With ``n_classes ** batch size`` or more, the
        probabilities are exact. Time is in proportion.
    verbose : bool
        Show a progress bar while fitting and while classifying batches.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    style_, noise_ : ndarray of shape (n_features, n_features)
        The covariances after shrinkage. They are built when asked for.
    shrinkage_ : (float, float)
        The setting in use, whether given or chosen.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y, batch = rng.integers(2, size=400), np.repeat(np.arange(40), 10)
    >>> X = (6 * y + 9 * rng.normal(size=40)[batch] + rng.normal(size=400))[:, None]
    >>> classifier = cdm.BatchClassifier().fit(X, y, batch=batch)
    >>> classifier.predict([[10], [16]])  # each alone
    array([1, 1])
    >>> classifier.predict([[10], [16]], batch=["new", "new"])
    array([0, 1])
    """

    def __init__(
        self,
        *,
        shrinkage: ShrinkageSetting = "auto",
        class_prior: ArrayLike | None = None,
        beam_width: int = 256,
        verbose: bool = False,
    ) -> None:
        self.shrinkage = shrinkage
        self.class_prior = class_prior
        self.beam_width = beam_width
        self.verbose = verbose

    @classmethod
    def from_params(
        cls, means: Rows, style: ArrayLike, noise: ArrayLike, class_prior: ArrayLike | None = None
    ) -> Self:
        """The classifier of a known model, ready to use. Its classes are 0, 1, ...

        Parameters
        ----------
        means : array-like of shape (n_classes, n_features)
        style, noise : array-like of shape (n_features, n_features)
            The covariances between and within batches.
        class_prior : array-like of shape (n_classes,), optional
            By default the classes are equally likely.
        """
        centres = np.array(check_matrix(means, "means"), np.float64)
        if len(centres) < 2:
            raise ValueError("means must have a row for each of at least two classes.")
        prior = _checked_prior(class_prior, np.ones(len(centres), np.int64))
        try:
            basis = model_from_covariances(centres.mean(axis=0), style, noise)
        except (TypeError, ValueError) as error:
            message = str(error).replace("between", "style").replace("within", "noise")
            raise type(error)(message) from None
        classifier = cls(shrinkage=0, class_prior=class_prior)
        classifier.n_features_in_ = centres.shape[1]
        classifier._use(StyleModel(basis, centres, prior), np.arange(len(centres)), (0.0, 0.0))
        return classifier

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels, *, batch: Labels = None) -> Self:
        """Learn the class means, the spread of styles and the noise.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,)
            A label means the same class in every batch. A batch need not hold every class.
        batch : array-like of shape (n,), optional
            Each row's batch, of any type. Without it no style is seen, and the model is that of
            linear discriminant analysis.
        """
        shrinkage = check_shrinkage(self.shrinkage)
        check_count(self.beam_width, "beam_width")
        rows = check_matrix(X, "X")
        check_training_shape(rows.shape)
        classes, codes = class_codes(y, len(rows))
        check_discrete(classes)
        if len(classes) < 2:
            raise ValueError("y has only 1 class. Pass at least two classes.")
        batches = np.zeros_like(codes)
        if batch is not None:
            batches = class_codes(batch, len(rows), "batch")[1]
        prior = _checked_prior(self.class_prior, np.bincount(codes))
        with progress(self.verbose, "fitting", None, "fold") as advance:
            model, chosen = fit_style(rows, codes, batches, prior, shrinkage, advance)
        Columns.of(self, X, rows.shape).record_on(self)
        self._use(model, classes, chosen)
        return self

    def _use(self, model: StyleModel, classes: Array, shrinkage: tuple[float, float]) -> None:
        self._fit_record, self.classes_, self.shrinkage_ = model, classes, shrinkage
        self.means_, self.class_prior_ = model.class_means.copy(), model.prior.copy()

    @costly
    def style_(self) -> Doubles:
        return self._fitted_record().basis.between()

    @costly
    def noise_(self) -> Doubles:
        return self._fitted_record().basis.within()

    def predict_proba(self, X: Rows, batch: Labels = None, *, known: Labels = None) -> Floats:
        """The probability of each class, for each row given all the rows of its batch.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        batch : array-like of shape (n,), optional
            Each row's batch. Every batch is taken to be new, also if `fit` met its name. Without
            it, each row is alone (eq. 14).
        known : array-like of shape (n,), optional
            The class of each row that is known already, and None or NaN for the others. Those
            rows keep their class, and help to find the style of their batch.

        Returns
        -------
        ndarray of shape (n, n_classes)
            float32 for float32 or float16 rows, and otherwise float64.
        """
        model = self._fitted_record()
        rows = Columns.recorded_on(self).matrix(X, "X")
        if batch is None and known is not None:
            raise ValueError("known labels help only the rows of their batch. Pass batch too.")
        whitened = model.whitened(rows)
        if batch is None or not len(rows):
            return model.alone(whitened).astype(answer_dtype(rows), copy=False)
        batches = class_codes(batch, len(rows), "batch")[1]
        codes = np.full(len(rows), -1) if known is None else self._known_codes(known, len(rows))
        width = check_count(self.beam_width, "beam_width")
        with progress(self.verbose, "classifying", 2 * len(rows), "step") as advance:
            posteriors = model.together(whitened, batches, codes, width, advance)
        return posteriors.astype(answer_dtype(rows), copy=False)

    def _known_codes(self, known: Labels, n_rows: int) -> Indices:
        labels = np.asarray(known, dtype=object)
        if labels.shape != (n_rows,):
            raise ValueError(
                f"known has shape {labels.shape} for {n_rows} rows. Pass one label a row, "
                "and None where the class is not known."
            )
        positions = {label: code for code, label in enumerate(self.classes_.tolist())}
        codes = np.full(n_rows, -1)
        for row in np.flatnonzero(~missing_values(labels)):
            try:
                codes[row] = positions[labels[row]]
            except (KeyError, TypeError):
                raise ValueError(
                    f"known has {labels[row]!r} at row {row}, which is not in classes_. "
                    "Use None where the class is not known."
                ) from None
        return codes

    def predict(self, X: Rows, batch: Labels = None, *, known: Labels = None) -> Array:
        """The likeliest class of each row, ``(n,)``. Arguments as `predict_proba`."""
        likeliest = self.predict_proba(X, batch, known=known).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def score(
        self, X: Rows, y: Labels, sample_weight: ArrayLike | None = None, *, batch: Labels = None
    ) -> float:
        """The share of rows that `predict` gets right."""
        return accuracy(y, self.predict(X, batch), sample_weight)

    def p_same(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        """The probability that two rows of one batch are of the same class.

        This is Breuel's eq. 16 with styles weighted by their posterior given the two rows. As
        printed it weights them by their prior, which is wrong whenever rows reveal their style.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        Y : array-like of shape (m, n_features), optional
            By default, ``X``.
        pairs : array-like of int, shape (p, 2), optional
            Only these rows of ``X`` against these rows of ``Y``.
        verbose : bool
            Show a progress bar.

        Returns
        -------
        ndarray of shape (n, m), or (p,) with ``pairs``
        """
        model, columns = self._fitted_record(), Columns.recorded_on(self)
        queries = columns.matrix(X, "X")
        entries = queries if Y is None else columns.matrix(Y, "Y")
        shape = len(queries), len(entries)
        dtype = np.promote_types(answer_dtype(queries), answer_dtype(entries))

        def scores() -> Tiled:
            first = model.pair_terms(model.whitened(queries))
            second = first if Y is None else model.pair_terms(model.whitened(entries))
            side = max(int(_JOINT_VALUES_A_BLOCK**0.5) // len(self.classes_), 1)
            return Tiled.from_pairs(
                shape, dtype, lambda i, j: model.p_same(first[i], second[j]), (side, side)
            )

        return sinks.matrix_or_pairs(shape, dtype, pairs, verbose, scores)


def _checked_prior(class_prior: Any, counts: Indices) -> Doubles:
    if class_prior is None:
        return np.asarray(counts / counts.sum())
    try:
        prior = np.array(class_prior, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"class_prior must be a list of numbers, not {class_prior!r}.") from None
    if prior.shape != counts.shape or not ((prior >= 0).all() and abs(prior.sum() - 1) < 1e-6):
        raise ValueError(
            f"class_prior must hold {len(counts)} probabilities that sum to one, one for each "
            f"class in sorted order, not {class_prior!r}."
        )
    return np.asarray(prior / prior.sum())
