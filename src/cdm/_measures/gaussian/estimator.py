"""The evidence ratio under a Gaussian prior on class means."""

import copy
import warnings
from dataclasses import replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cdm._base.evidence import EvidenceMeasure
from cdm._engine.bilinear import BilinearScores
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._heldout.calibrator import Calibration
from cdm._measures.gaussian.model import GaussianModel, model_from_covariances
from cdm._measures.gaussian.space import GaussianSpace
from cdm._measures.gaussian.summary import pushed, summarise
from cdm._measures.gaussian.training import Chunks, Trained, checked_settings
from cdm._util.saveable import saved_as
from cdm._util.types import Doubles, Floats, FloatType, Indices, Labels, Rows
from cdm._util.validation import (
    check_fraction,
    check_matrix,
    check_training_shape,
    class_codes,
    record_columns,
)

ShrinkageSetting: TypeAlias = Literal["auto"] | float | tuple[float, float]
LengthNormSetting: TypeAlias = Literal["auto", "kaldi", "kaldi-simple"] | bool


@saved_as("GaussianCDM")
class GaussianCDM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, EvidenceMeasure):  # type: ignore[misc]
    """Compare items of unseen classes by a Gaussian prior learnt on other classes.

    Class means are normal about `mean_` with covariance `between_`, and rows are normal about
    their class mean with covariance `within_` (Minka, eqs. 11-24). The model is also known as
    two-covariance PLDA and as Joint Bayesian. With ``shrinkage=0, length_norm=False,
    calibrate=False`` it is exactly the maximum-likelihood one; the defaults are more accurate
    on real data, and give probabilities that can be trusted.

    Parameters
    ----------
    shrinkage : "auto", float or (float, float)
        From 0 to 1: how far the within-class covariance is moved towards a sphere, and how far
        the spectrum `psi_` is flattened. One number sets both. "auto" chooses on held-out classes.
    length_norm : "auto", bool, "kaldi" or "kaldi-simple"
        Scale each projected row to the length that the model expects. The last two scale the
        average of a set instead, by the two rules of Kaldi's ``ivector-plda-scoring``.
    calibrate : "auto" or bool
        Fit a scale and an offset of the scores on held-out classes. With too few classes,
        "auto" warns and True is an error.
    rank : int, optional
        Let classes differ in this many directions at most. Scoring is faster in proportion.
    method : "em" or "plug-in"
        Maximum likelihood, or the paper's crude estimate, which takes class means to be exact.
    marginal : bool
        False gives Yianilos's rule, ``log p(x, y | same)``, which favours typical items.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
    between_, within_ : ndarray of shape (n_features, n_features)
        The covariances after shrinkage. They are built when asked for.
    psi_ : ndarray
        Between-class over within-class variance along each Fisher direction, descending.
    shrinkage_ : (float, float)
    length_norm_ : bool or str
        The settings in use, whether given or chosen.
    n_iter_ : int
        Passes over the class statistics: the closed-form start, and each EM step.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(np.arange(100), 5)
    >>> X = 3 * rng.normal(size=(100, 8))[y] + rng.normal(size=(500, 8))
    >>> measure = cdm.GaussianCDM().fit(X[:400], y[:400])
    >>> measure.p_same(X[[400]], X[[401, 405]]).round(1)  # classes that it never saw
    array([[1., 0.]])
    """

    _trained: Trained | None = None
    _chunks: Chunks | None = None
    _chunks_of_fit: Chunks | None = None

    def __init__(
        self,
        *,
        shrinkage: ShrinkageSetting = "auto",
        length_norm: LengthNormSetting = "auto",
        calibrate: Literal["auto"] | bool = "auto",
        rank: int | None = None,
        method: Literal["em", "plug-in"] = "em",
        marginal: bool = True,
        verbose: bool = False,
    ) -> None:
        self.shrinkage = shrinkage
        self.length_norm = length_norm
        self.calibrate = calibrate
        self.rank = rank
        self.method = method
        self.marginal = marginal
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @classmethod
    def from_params(cls, mean: ArrayLike, between: ArrayLike, within: ArrayLike) -> Self:
        """The exact, uncalibrated measure of a known model, ready to use.

        Parameters
        ----------
        mean : array-like of shape (n_features,)
        between, within : array-like of shape (n_features, n_features)
            Symmetric and positive semi-definite. ``within`` may be singular only in directions
            in which ``between`` is too.

        Examples
        --------
        >>> measure = cdm.GaussianCDM.from_params([0], [[1]], [[1]])
        >>> measure.similarity([[1]], [[1], [2]]).round(3)  # a row is not its own best match
        array([[0.311, 0.394]])
        """
        return cls._from_model(model_from_covariances(mean, between, within), False)

    @classmethod
    def _from_model(cls, model: GaussianModel, length_norm: LengthNormSetting) -> Self:
        measure = cls(shrinkage=0, length_norm=length_norm, calibrate=False)
        measure.n_features_in_ = len(model.mean)
        measure._trained = Trained.given(model, length_norm)
        return measure

    def fit(self, X: Rows, y: Labels) -> Self:  # type: ignore[override]
        """Learn the prior from rows of at least two classes.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            It is read in blocks, so it may be memory-mapped.
        y : array-like of shape (n,)
            Class labels of any type. Classes may differ in size, and some may have one row.
        """
        settings, rows = checked_settings(self), check_matrix(X, "X")
        check_training_shape(rows.shape)
        classes, codes = class_codes(y, len(rows))
        summary = summarise(rows, classes, codes, sampled=settings.holds_out)
        self._adopt(X, Trained.learnt(summary.statistics, rows, codes, settings, self.verbose))
        self._chunks_of_fit = Chunks((summary,), settings)
        return self

    def _adopt(self, X: Rows, trained: Trained) -> None:
        record_columns(self, X, len(trained.space.model.mean))
        self._trained, self._chunks, self._chunks_of_fit = trained, None, None

    def partial_fit(self, X: Rows, y: Labels) -> Self:
        """Add a chunk of rows to those seen so far. A class may recur in any chunk.

        A chunk is only summarised. The model is estimated when it is next used, and that is when
        too few classes raise an error. With fixed settings it equals `fit` on all the rows; the
        "auto" settings are chosen on a sample of at most 30,000 of them.

        The summary, sample included, is saved and pickled with the measure, so that training can
        resume. That of `fit` is not: it can be continued only on the same object.
        """
        settings, earlier = checked_settings(self), self._chunks or self._chunks_of_fit
        if earlier is None and self._trained is not None:
            raise ValueError(
                "This measure keeps no summary of its training rows, so partial_fit would discard "
                "its fit. Use adapt, or start again from sklearn.base.clone(measure)."
            )
        rows = self._check_rows(X, "X") if earlier else check_matrix(X, "X")
        check_training_shape(rows.shape, least_rows=0)
        summary = summarise(rows, *class_codes(y, len(rows)), sampled=settings.holds_out)
        if earlier and settings.holds_out and not earlier.settings.holds_out:
            warnings.warn(
                "The earlier rows came with fixed settings, so no sample of them was kept. "
                "Settings now at 'auto', and the calibration, will see only the rows from here "
                "on. To use all, start again from sklearn.base.clone(measure).",
                stacklevel=2,
            )
        if len(rows):
            chunks = Chunks(pushed(earlier.summaries if earlier else (), summary), settings)
            if not earlier:
                record_columns(self, X, rows.shape[1])
            self._trained, self._chunks, self._chunks_of_fit = None, chunks, None
        return self

    def adapt(
        self,
        X: Rows,
        y: Labels | None = None,
        *,
        weight: float = 0.25,
        within_share: float = 0.3,
        between_share: float = 0.7,
    ) -> Self:
        """Return a new measure for the domain that ``X`` comes from.

        The mean is replaced, and the covariances are adapted as they were before shrinkage and
        then shrunk as before. The calibration is carried over; see `recalibrate`.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,), optional
            Labels of at least two classes. Without them, the rule is ``ivector-adapt-plda``'s.
        weight : float
            With labels: the weight of the new covariances in an average with the old.
        within_share, between_share : float
            Without labels: how much of the variance that ``X`` has beyond the model's goes to
            each covariance. The defaults are Kaldi's.
        """
        trained, rows = self._fit, self._check_rows(X, "X")
        check_training_shape(rows.shape)
        weight = check_fraction(weight, "weight")
        within = check_fraction(within_share, "within_share")
        between = check_fraction(between_share, "between_share")
        measure = self._scoring_copy()
        if y is None:
            measure._trained = trained.adapted_to_rows(rows, within, between)
        else:
            measure._trained = trained.adapted_to_classes(
                rows, class_codes(y, len(rows))[1], weight
            )
        return measure

    @property
    def _fit(self) -> Trained:
        if self._trained is None:
            check_is_fitted(self)
            assert self._chunks is not None
            # Threads that race to here all arrive at the same model.
            self._trained = self._chunks.trained(self.verbose)
        return self._trained

    @property
    def _space(self) -> GaussianSpace:
        return self._fit.space

    def __sklearn_is_fitted__(self) -> bool:
        return self._trained is not None or self._chunks is not None

    def _check_fitted(self) -> None:
        self._fit  # noqa: B018 (it raises, or finishes a partial fit)

    def __getstate__(self) -> dict[str, Any]:
        # A fitted measure that is passed around should not carry training rows unasked.
        return {name: value for name, value in vars(self).items() if name != "_chunks_of_fit"}

    def _scoring_copy(self) -> Self:
        self._check_fitted()
        measure = copy.copy(self)
        measure._chunks = None
        if hasattr(self, "_sklearn_output_config"):  # set_output changes it in place
            measure._sklearn_output_config = dict(self._sklearn_output_config)
        return measure

    def __dir__(self) -> list[str]:
        # To display an estimator or complete a name, a notebook reads every attribute listed here.
        # That must neither build a square matrix nor fail because the chunks are still too few.
        names = set(object.__dir__(self)) - {"between_", "within_"}
        if self._trained is None:
            names = {n for n in names if not isinstance(getattr(type(self), n, None), property)}
        return [name for name in names if hasattr(self, name)]

    @property
    def mean_(self) -> Doubles:
        return self._space.model.mean.copy()

    @property
    def psi_(self) -> Doubles:
        return self._space.model.psi.copy()

    @property
    def between_(self) -> Doubles:
        return self._space.model.between()

    @property
    def within_(self) -> Doubles:
        return self._space.model.within()

    @property
    def shrinkage_(self) -> tuple[float, float]:
        return self._fit.shrinkage.within, self._fit.shrinkage.between

    @property
    def length_norm_(self) -> str | bool:
        return self._space.length_norm

    @property
    def n_iter_(self) -> int:
        return self._fit.n_iter

    @property
    def _n_features_out(self) -> int:
        return len(self._space.model.psi[: self._fit.rank])

    def transform(self, X: Rows) -> Floats:
        """Fisher features: coordinates in which classes are spherical, the most telling first.

        Their within-class covariance is I and their between-class one ``diag(psi_)``, before any
        length normalisation. There are ``len(psi_)`` columns, or ``rank`` if that is fewer.
        """
        self._check_fitted()
        rows = self._check_rows(X, "X")
        features = self._space.features(rows)[:, : self._n_features_out]
        return np.ascontiguousarray(features, self._dtype(rows))

    def log_evidence(self, D: Rows) -> float:
        """The log density of the rows ``D``, ``(n, n_features)``, as one class (eq. 24).

        Under length normalisation it is that of the normalised rows. It is never calibrated.
        """
        return self._evidence_of_set(D)[0]

    def _set_calibration(self, calibration: Calibration | None) -> None:
        self._trained = replace(self._fit, space=replace(self._space, calibration=calibration))

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        if self._fit.marginal:
            return self._finished(self._space.encode(rows, dtype))
        return self._encode_with_evidence(rows, dtype)

    def _encode_with_evidence(self, rows: Rows, dtype: FloatType) -> Items:
        items = self._space.encode_with_evidence(rows, dtype)[0]
        # Without the stretch, sets are averages of normalised rows, which have a density.
        columns = {name: column for name, column in items.columns.items() if name != "stretch"}
        return self._finished(Items(columns))

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        return self._finished(self._space.pool(items, owners, n_sets, dtype))

    def _finished(self, items: Items) -> Items:
        return self._space.with_bias(
            items, None if self._fit.marginal else self._log_evidence(items)
        )

    def _enrol(self, items: Items) -> Items:
        return self._space.with_codes(items)

    def _log_evidence(self, items: Items) -> Doubles:
        return self._space.log_evidence(items)

    def _scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return BilinearScores([self._space.term(queries, entries)], dtype)
