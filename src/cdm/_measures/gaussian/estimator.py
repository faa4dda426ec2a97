"""The evidence ratio under a Gaussian prior on class means."""

from typing import Any, Literal, Self, TypeAlias

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from cdm._base.estimator import costly
from cdm._base.evidence import LearntEvidence
from cdm._base.held_out import CalibrateSetting
from cdm._base.measure import scoring_copy
from cdm._base.suspects import Suspects, find_suspects
from cdm._measures.gaussian import training
from cdm._measures.gaussian.model import model_from_covariances
from cdm._measures.gaussian.scorer import FisherFeatures, GaussianScorer
from cdm._measures.gaussian.settings import ShrinkageSetting, checked_settings
from cdm._measures.gaussian.shrinkage import ChosenShrinkage
from cdm._measures.gaussian.space import GaussianSpace
from cdm._measures.gaussian.statistics import check_memory
from cdm._measures.gaussian.summary import pushed, summarise, summarise_chunk
from cdm._measures.gaussian.training import LocalStream, Stream
from cdm._util.columns import Columns
from cdm._util.labels import class_codes
from cdm._util.types import Doubles, Floats, Labels, Rows
from cdm._util.unlabelled import labelled_rows, on_labelled_rows, only
from cdm._util.validation import check_fraction, check_matrix, check_training_shape
from cdm._util.warn import warn

LengthNormSetting: TypeAlias = Literal["auto", "kaldi", "kaldi-simple"] | bool


class GaussianCDM(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    LearntEvidence[GaussianScorer],
):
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
    calibrate : "auto", "curve", "affine" or bool
        Make the scores log ratios that hold on new classes, by a curve that is fitted on held-out
        ones. "affine" fits only a scale and an offset. With too few classes to hold some out,
        "auto" warns and stays cautious, and "curve" and True are errors.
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
        The shrinkage in use. The value also carries all else that the fit chose, so
        ``GaussianCDM(shrinkage=measure.shrinkage_)`` fits the same model again with no search.
    length_norm_ : bool or str
        The setting in use, whether given or chosen.
    n_iter_ : int
        Passes over the class statistics: the closed-form start, and each EM step.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(np.arange(100), 5)
    >>> X = 3 * rng.normal(size=(100, 8))[y] + rng.normal(size=(500, 8))
    >>> measure = cdm.GaussianCDM().fit(X[:400], y[:400])
    >>> measure.p_same(X[[400]], X[[401, 405]]).round(1)  # classes that it never saw
    array([[1., 0.]])
    """

    _fit_record: GaussianScorer | Stream | None

    def __init__(
        self,
        *,
        shrinkage: ShrinkageSetting = "auto",
        length_norm: LengthNormSetting = "auto",
        calibrate: CalibrateSetting = "auto",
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
        space = GaussianSpace(model_from_covariances(mean, between, within), False)
        measure = cls(shrinkage=0, length_norm=False, calibrate=False)
        measure._adopt(GaussianScorer(space, columns=Columns(cls.__name__, len(space.model.mean))))
        return measure

    @on_labelled_rows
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
        check_memory(*rows.shape)
        classes, codes = class_codes(y, len(rows))
        suspects = find_suspects(rows, codes).report() if settings.holds_out else Suspects(codes)
        kept = suspects.kept if len(suspects.rows) else None
        summary = summarise(rows, classes, codes, sampled=settings.holds_out, kept=kept)
        sample = (rows, codes) if kept is None else training.sample_of(rows, codes, kept)
        columns = Columns.of(self, X, rows.shape)
        scorer = training.learn(summary.statistics, *sample, settings, columns, self.verbose)
        self._adopt(scorer)
        self.suspects_ = suspects.rows
        self._fit_record = LocalStream((summary,), settings, columns, scorer)
        return self

    def partial_fit(self, X: Rows, y: Labels) -> Self:
        """Add a chunk of rows to those seen so far. A class may recur in any chunk.

        A chunk is only summarised. The model is estimated when it is next used, and that is when
        too few classes raise an error. With fixed settings it equals `fit` on all the rows; the
        "auto" settings are chosen on a sample of at most 30,000 of them.

        The summary holds a sample of the rows, so it stays out of galleries and files. To resume in
        another process, save with ``cdm.save(measure, path, resumable=True)``. A pickle holds the
        summary of `partial_fit`, but not that of `fit`.
        """
        settings, earlier = checked_settings(self), self._fit_record
        if isinstance(earlier, GaussianScorer):
            raise ValueError(
                "This measure keeps no summary of its training rows, so partial_fit would discard "
                "its fit. A file holds that summary only if it was saved with resumable=True. Use "
                "adapt, or start again from sklearn.base.clone(measure)."
            )
        rows = earlier.columns.matrix(X, "X") if earlier else check_matrix(X, "X")
        check_training_shape(rows.shape, least_rows=0)
        summary = summarise_chunk(rows, y, "y", sampled=settings.holds_out)
        if earlier and settings.holds_out and not earlier.settings.holds_out:
            warn(
                "The earlier rows came with fixed settings, so no sample of them was kept. "
                "Settings now at 'auto', and the calibration, will see only the rows from here "
                "on. To use all, start again from sklearn.base.clone(measure).",
            )
        if len(rows):
            columns = earlier.columns if earlier else Columns.of(self, X, rows.shape)
            summaries = pushed(earlier.summaries if earlier else (), summary)
            columns.record_on(self)
            self._fit_record = Stream(summaries, settings, columns)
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
        scorer = self._fitted_scorer()
        rows = scorer.check(X, "X")
        check_training_shape(rows.shape)
        weight = check_fraction(weight, "weight")
        within = check_fraction(within_share, "within_share")
        between = check_fraction(between_share, "between_share")
        if (kept := labelled_rows(rows, y)) is not None:
            rows, y = only(kept, rows, y) if len(kept) else (rows, None)
        if y is None:
            scorer = training.adapted_to_rows(scorer, rows, within, between)
        else:
            scorer = training.adapted_to_classes(scorer, rows, class_codes(y, len(rows))[1], weight)
        measure = scoring_copy(self)
        measure._use_record(scorer)
        return measure

    def _fitted_record(self) -> GaussianScorer:
        record = super()._fitted_record()
        return record.scorer(self.verbose) if isinstance(record, Stream) else record

    def _saved_record(self, resumable: bool) -> Any:
        record = self._fit_record
        if not isinstance(record, Stream):
            return record
        if resumable:
            return Stream(record.summaries, record.settings, record.columns, record.result)
        try:
            return record.scorer(False)
        except ValueError as error:
            raise ValueError(
                f"The rows so far give no model to save. {error} To save the training that has "
                "been done, pass resumable=True."
            ) from None

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit_record is not None

    @property
    def mean_(self) -> Doubles:
        return self._fitted_record().space.model.mean.copy()

    @property
    def psi_(self) -> Doubles:
        return self._fitted_record().space.model.psi.copy()

    @costly
    def between_(self) -> Doubles:
        return self._fitted_record().space.model.between()

    @costly
    def within_(self) -> Doubles:
        return self._fitted_record().space.model.within()

    @property
    def shrinkage_(self) -> tuple[float, float]:
        return ChosenShrinkage(self._fitted_record().origin.shrinkage, bool(self.length_norm_))

    @property
    def length_norm_(self) -> str | bool:
        return self._fitted_record().space.length_norm

    @property
    def n_iter_(self) -> int:
        return self._fitted_record().origin.n_iter

    @property
    def _n_features_out(self) -> int:
        return self._fitted_transform().count

    def _fitted_transform(self) -> FisherFeatures:
        scorer = self._fitted_record()
        count = len(scorer.space.model.psi[: scorer.origin.rank])
        return FisherFeatures(scorer.space, count, scorer.columns)

    def transform(self, X: Rows) -> Floats:
        """Fisher features: coordinates in which classes are spherical, the most telling first.

        Their within-class covariance is I and their between-class one ``diag(psi_)``, before any
        length normalisation. There are ``len(psi_)`` columns, or ``rank`` if that is fewer.
        """
        return self._fitted_transform().transform(X)
