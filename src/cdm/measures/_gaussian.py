"""The evidence ratio under a Gaussian prior on class means."""

from dataclasses import replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from cdm._engine.bilinear import BilinearScores
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._fitting.calibration import Calibration
from cdm._fitting.estimate import Estimate
from cdm._fitting.gaussian import GaussianFit, fit_gaussian
from cdm._fitting.model import GaussianModel, model_from_covariances
from cdm._fitting.shrinkage import Shrinkage
from cdm._progress import progress
from cdm._saveable import saved_as
from cdm._types import Doubles, Floats, FloatType, Indices, Labels, Rows
from cdm._validation import (
    check_count,
    check_fraction,
    check_matrix,
    check_option,
    check_training_shape,
    class_codes,
    record_columns,
)
from cdm.measures._evidence import EvidenceMeasure
from cdm.measures._gaussian_space import KALDI_NORMS, GaussianSpace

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

    _space: GaussianSpace
    _marginal: bool
    _n_features_out: int
    # Before shrinkage, and how it was shrunk; None for a model that was given, not fitted.
    _estimate: Estimate | None
    _settings: Shrinkage | None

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
        measure._estimate = measure._settings = None
        measure.shrinkage_, measure.n_iter_ = (0.0, 0.0), 0
        measure._use(model, length_norm, None)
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
        settings = self._fit_settings()
        rows = check_matrix(X, "X")
        check_training_shape(rows.shape)
        classes, codes = class_codes(y, len(rows))
        with progress(self.verbose, "fitting", None, "step") as advance:
            fit = fit_gaussian(rows, codes, len(classes), **settings, advance=advance)
        record_columns(self, X, rows.shape[1])
        self._adopt(fit)
        return self

    def _fit_settings(self) -> dict[str, Any]:
        norm = check_option(self.length_norm, "length_norm", ["auto", True, False, *KALDI_NORMS])
        marginal = check_option(self.marginal, "marginal", [True, False])
        if norm in KALDI_NORMS and not marginal:
            raise ValueError(f"length_norm={norm!r} needs marginal=True. Use length_norm=True.")
        return {
            "shrinkage": check_shrinkage(self.shrinkage),
            "length_norm": True if norm in KALDI_NORMS else norm,
            "calibrate": check_option(self.calibrate, "calibrate", ["auto", True, False]),
            "rank": None if self.rank is None else check_count(self.rank, "rank"),
            "method": check_option(self.method, "method", ["em", "plug-in"]),
            "marginal": marginal,
        }

    def _adopt(self, fit: GaussianFit) -> None:
        self._estimate, self._settings = fit.estimate, fit.settings
        self.shrinkage_, self.n_iter_ = fit.shrinkage, 1 + fit.n_iter
        norm = self.length_norm if self.length_norm in KALDI_NORMS else fit.length_norm
        self._use(fit.model, norm, fit.calibration)

    def _use(
        self, model: GaussianModel, length_norm: str | bool, calibration: Calibration | None
    ) -> None:
        self._space = GaussianSpace(model, length_norm, calibration)
        self.length_norm_ = length_norm
        self._marginal = bool(self.marginal)
        self._n_features_out = len(model.psi[: self.rank])

    @property
    def mean_(self) -> Doubles:
        return self._fitted_model().mean.copy()

    @property
    def psi_(self) -> Doubles:
        return self._fitted_model().psi.copy()

    @property
    def between_(self) -> Doubles:
        return self._fitted_model().between()

    @property
    def within_(self) -> Doubles:
        return self._fitted_model().within()

    def _fitted_model(self) -> GaussianModel:
        self._check_fitted()
        return self._space.model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_space")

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
        self._space = replace(self._space, calibration=calibration)

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._finished(self._space.encode(rows, dtype, with_scatter=not self._marginal))

    def _encode_with_evidence(self, rows: Rows, dtype: FloatType) -> Items:
        items = self._space.encode(rows, dtype, with_scatter=True)
        # Without the stretch, sets are averages of normalised rows, which have a density.
        columns = {name: column for name, column in items.columns.items() if name != "stretch"}
        return self._finished(Items(columns))

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        return self._finished(self._space.pool(items, owners, n_sets, dtype))

    def _finished(self, items: Items) -> Items:
        return self._space.with_bias(items, None if self._marginal else self._log_evidence(items))

    def _enrol(self, items: Items) -> Items:
        return self._space.with_codes(items)

    def _log_evidence(self, items: Items) -> Doubles:
        return self._space.log_evidence(items)

    def _scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return BilinearScores([self._space.term(queries, entries)], dtype)


def check_shrinkage(value: Any) -> str | tuple[float, float]:
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f"shrinkage must be 'auto', a number or a pair, not {value!r}.")
        return value
    pair = tuple(value) if np.ndim(value) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"shrinkage must be a number or a (within, between) pair, not {value!r}.")
    return check_fraction(pair[0], "shrinkage"), check_fraction(pair[1], "shrinkage")
