"""The Gaussian prior on learnt features, as both papers suggest."""

from typing import Literal, Self

import numpy as np

from cdm._base.held_out import CalibrateSetting, calibration_by_folds, check_calibrate
from cdm._base.ratio import RatioMeasure
from cdm._base.suspects import Suspects, find_suspects, sampler_of
from cdm._heldout.sampler import check_class_sizes
from cdm._measures.network.fitting import FeatureKind, Learner
from cdm._measures.network.scorer import MappedScorer
from cdm._util.columns import Columns
from cdm._util.labels import class_codes
from cdm._util.progress import progress
from cdm._util.types import Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_matrix, check_seed, check_training_shape

_MOST_FOLDS = 4


class _OnFeatures(RatioMeasure[MappedScorer]):
    calibrate: CalibrateSetting
    random_state: int | np.random.RandomState | None
    verbose: bool

    def _feature_kind(self) -> FeatureKind:
        return "network"

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels) -> Self:
        """Learn the features and their prior from rows of at least two classes.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            At most 5,000 classes and 30,000 rows are used.
        y : array-like of shape (n,)
            Class labels of any type.
        """
        calibrate = check_calibrate(self.calibrate)
        seed = check_seed(self.random_state)
        rows = check_matrix(X, "X")
        check_training_shape(rows.shape)
        codes, columns = class_codes(y, len(rows))[1], Columns.of(self, X, rows.shape)
        check_class_sizes(np.bincount(codes))
        suspects = find_suspects(rows, codes).report() if calibrate else Suspects(codes)
        rows, codes = suspects.without(rows)
        with progress(self.verbose, "fitting", None, "step") as advance:
            learn = Learner(
                self._feature_kind(), rows, sampler_of(rows, codes), columns, seed, advance
            )
            calibration = calibration_by_folds(
                whole := learn(),
                rows,
                codes,
                lambda kept: learn(np.flatnonzero(~kept)),
                calibrate,
                advance,
                _MOST_FOLDS,
            )
        self._adopt(whole.calibrated(calibration), rows, codes)
        self.suspects_ = suspects.rows
        return self


class NetworkCDM(_OnFeatures):
    """The Gaussian prior on features that a small neural network learns.

    The network has one hidden layer, and is trained so that rows of one class get similar outputs.
    It pays on raw inputs such as pixels, where classes are not Gaussian. On embeddings it is
    usually worse than `GaussianCDM` by itself; `AutoCDM` finds out how much of it to use. It
    searches as fast as `GaussianCDM` does, and needs no deep-learning framework. It takes
    dense rows of shape (n, n_features).

    Parameters
    ----------
    calibrate : "auto", "curve", "affine" or bool
        Make the scores log ratios that hold on new classes, by a curve that is fitted on held-out
        ones. "affine" fits only a scale and an offset. With too few classes to hold some out,
        "auto" warns and stays cautious, and "curve" and True are errors.
        It trains four more networks.
    random_state : int or RandomState, optional
        Seeds the first weights and the batches.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    Classes that are rings about the origin, which no linear model tells apart:

    >>> rng = np.random.default_rng(0)
    >>> y, angles = np.arange(1200) % 12, rng.uniform(0, 7, 1200)
    >>> X = (1 + y[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)])
    >>> cdm.NetworkCDM(calibrate=False).fit(X, y).score(X, y) > 0.75
    True
    """

    def __init__(
        self,
        *,
        calibrate: CalibrateSetting = "auto",
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.calibrate = calibrate
        self.random_state = random_state
        self.verbose = verbose


class GaussianOnFeatures(_OnFeatures):
    """The Gaussian prior on ranks or on a kernel's features, as a saved `AutoCDM` may hold it."""

    def __init__(
        self,
        features: Literal["ranks", "kernel"],
        *,
        calibrate: CalibrateSetting = "auto",
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.features = features
        self.calibrate = calibrate
        self.random_state = random_state
        self.verbose = verbose

    def _feature_kind(self) -> FeatureKind:
        return self.features
