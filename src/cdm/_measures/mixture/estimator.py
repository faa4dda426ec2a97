"""The evidence ratio under a mixture-of-Gaussians prior on class means."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from cdm._base.estimator import costly
from cdm._base.evidence import LearntEvidence
from cdm._base.held_out import CalibrateSetting
from cdm._base.suspects import Suspects, find_suspects
from cdm._measures.gaussian.settings import ShrinkageSetting, checked_settings
from cdm._measures.gaussian.shrinkage import ChosenShrinkage
from cdm._measures.gaussian.space import GaussianSpace
from cdm._measures.mixture.fitting import MixtureFit, fit_mixture
from cdm._measures.mixture.parameters import scorer_from_params
from cdm._measures.mixture.scorer import MixtureScorer
from cdm._util.columns import Columns
from cdm._util.labels import class_codes
from cdm._util.progress import progress
from cdm._util.types import Doubles, Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import (
    check_count,
    check_matrix,
    check_option,
    check_seed,
    check_training_shape,
)


class MixtureCDM(LearntEvidence[MixtureScorer]):
    """Compare items of unseen classes when the classes come in several kinds.

    Each class belongs to one component, a Gaussian prior with its own mean and covariances
    (Minka, section 3). The fit starts from `GaussianCDM`'s and shrinks every component towards
    it. With one component, given or chosen, the scores are `GaussianCDM`'s; K of them take
    about K times the time and memory to score.

    Parameters
    ----------
    n_components : "auto" or int
        "auto" chooses among 1, 2, 3, 4, 6 and 8 on held-out classes. It takes 20 classes of
        several rows for each component, and keeps to 1 unless a mixture is plainly better.
    within : "own" or "shared"
        Whether each component has its own within-class covariance.
    shrinkage : "auto", float or (float, float)
        As in `GaussianCDM`, for the single Gaussian. It also sets how far the components are
        moved towards that Gaussian: at 0, by the weight of one class each.
    length_norm : "auto" or bool
        Scale each row to the length that the single Gaussian expects. The mixture then
        describes the scaled rows. Kaldi's rules, which scale sets, do not apply.
    calibrate : "auto", "curve", "affine" or bool
        Make the scores log ratios that hold on new classes, by a curve that is fitted on held-out
        ones. "affine" fits only a scale and an offset. With too few classes to hold some out,
        "auto" warns and stays cautious, and "curve" and True are errors.
    rank : int, optional
        Let the classes of each component differ in this many directions at most.
    method : "em" or "plug-in"
        Maximum likelihood, or Yianilos's fit, which takes class means to be exact.
    marginal : bool
        False gives Yianilos's rule, ``log p(x, y | same)``, which favours typical items.
    random_state : int, RandomState or None
        Seeds the k-means from which EM starts. With None, fits may differ.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    n_components_ : int
    weights_ : ndarray of shape (n_components,)
        After `fit`, descending.
    means_ : ndarray of shape (n_components, n_features)
    betweens_, withins_ : ndarray of shape (n_components, n_features, n_features)
        The covariances after shrinkage. They are built when asked for. With more than 64
        columns, components differ only along the 64 leading Fisher directions, or fewer.
    shrinkage_ : (float, float)
    length_norm_ : bool
        The settings in use, whether given or chosen. As in `GaussianCDM`, `shrinkage_` carries
        all that was chosen, apart from the number of components.
    n_iter_ : int
        Passes over the class statistics: the start, and each EM step.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    Half of these classes are tight and half are loose:

    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(np.arange(200), 5)
    >>> noise = np.where(y % 2, 0.2, 1.5)[:, None] * rng.normal(size=(1000, 4))
    >>> X = rng.normal(size=(200, 4))[y] + 6 * (y % 2)[:, None] + noise
    >>> measure = cdm.MixtureCDM().fit(X, y)
    >>> measure.n_components_, measure.weights_.round(1)
    (2, array([0.5, 0.5]))
    """

    shrinkage_: tuple[float, float]

    def __init__(
        self,
        n_components: Literal["auto"] | int = "auto",
        *,
        within: Literal["own", "shared"] = "own",
        shrinkage: ShrinkageSetting = "auto",
        length_norm: Literal["auto"] | bool = "auto",
        calibrate: CalibrateSetting = "auto",
        rank: int | None = None,
        method: Literal["em", "plug-in"] = "em",
        marginal: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.within = within
        self.shrinkage = shrinkage
        self.length_norm = length_norm
        self.calibrate = calibrate
        self.rank = rank
        self.method = method
        self.marginal = marginal
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_params(
        cls, weights: ArrayLike, means: ArrayLike, betweens: ArrayLike, withins: ArrayLike
    ) -> Self:
        """The exact, uncalibrated measure of a known mixture, ready to use.

        Parameters
        ----------
        weights : array-like of shape (n_components,)
            They sum to one. A component of weight zero costs nothing to score.
        means : array-like of shape (n_components, n_features)
        betweens, withins : array-like of shape (n_components, n_features, n_features)
            Symmetric and positive semi-definite; one matrix serves all the components.
            ``withins`` may be singular only along directions in which nothing varies.

        Examples
        --------
        A match among rare classes says more than one among common classes:

        >>> measure = cdm.MixtureCDM.from_params([0.9, 0.1], [[-9], [9]], [[1]], [[1]])
        >>> measure.similarity([[-9], [9]], pairs=[[0, 0], [1, 1]]).round(2)
        array([0.25, 2.45])
        """
        scorer = scorer_from_params(cls.__name__, weights, means, betweens, withins)
        measure = cls(len(scorer.weights), shrinkage=0, length_norm=False, calibrate=False)
        measure._adopt(replace(scorer, given=True))
        measure.n_components_ = len(scorer.weights)
        measure.shrinkage_, measure.length_norm_, measure.n_iter_ = (0.0, 0.0), False, 0
        return measure

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels) -> Self:  # type: ignore[override]
        """Learn the prior from rows of at least two classes, and one for each component.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            It is read in blocks, so it may be memory-mapped. The single Gaussian learns from
            all of it, and the components from at most 4,000 classes and 200,000 rows.
        y : array-like of shape (n,)
            Class labels of any type. Classes may differ in size, and some may have one row.
        """
        check_option(self.length_norm, "length_norm", ["auto", True, False])
        settings, mixing = checked_settings(self), self._mixing_settings()
        rows = check_matrix(X, "X")
        check_training_shape(rows.shape)
        codes = class_codes(y, len(rows))[1]
        suspects = find_suspects(rows, codes).report() if settings.holds_out else Suspects(codes)
        rows, codes = suspects.without(rows)
        if (mixing["n_components"] or 1) > (n_classes := int(codes.max()) + 1):
            raise ValueError(
                f"n_components is {self.n_components}, but y has only {n_classes} class(es) to "
                "share among them. Pass fewer components, or 'auto'."
            )
        with progress(self.verbose, "fitting", None, "step") as advance:
            fit = fit_mixture(rows, codes, n_classes, settings, advance, **mixing)
        scorer = _scorer_of(fit, settings.marginal, Columns.of(self, X, rows.shape))
        self._adopt(scorer, rows, codes)
        self.n_components_, self.n_iter_ = len(scorer.weights), 1 + fit.n_iter
        self.shrinkage_ = ChosenShrinkage(fit.single.settings, fit.length_norm, fit.n_imagined)
        self.length_norm_, self.suspects_ = fit.length_norm, suspects.rows
        return self

    def _mixing_settings(self) -> dict[str, Any]:
        count = self.n_components
        if isinstance(count, str) and count != "auto":
            raise ValueError(f"n_components must be 'auto' or an integer, not {count!r}.")
        return {
            "n_components": None if isinstance(count, str) else check_count(count, "n_components"),
            "shared": check_option(self.within, "within", ["own", "shared"]) == "shared",
            "seed": check_seed(self.random_state),
        }

    @property
    def weights_(self) -> Doubles:
        return self._fitted_record().weights.copy()

    @property
    def means_(self) -> Doubles:
        return self._fitted_record().means()

    @costly
    def betweens_(self) -> Doubles:
        scorer = self._fitted_record()
        return scorer.among_rows([component.model.between() for component in scorer.components])

    @costly
    def withins_(self) -> Doubles:
        scorer = self._fitted_record()
        return scorer.among_rows([component.model.within() for component in scorer.components])


def _scorer_of(fit: MixtureFit, marginal: bool, columns: Columns) -> MixtureScorer:
    single = GaussianSpace(fit.single.model, fit.length_norm)
    make = partial(MixtureScorer, marginal=marginal, columns=columns, calibration=fit.calibration)
    if fit.mixture is None:
        return make(np.ones(1), (single,), None)
    components = tuple(GaussianSpace(one, False) for one in fit.mixture.components)
    return make(fit.mixture.weights, components, single)
