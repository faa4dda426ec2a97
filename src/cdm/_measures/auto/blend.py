"""What `AutoCDM` chooses for labelled numbers, when that is more than the Gaussian alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cdm._base.held_out import offered
from cdm._base.ratio import RatioMeasure
from cdm._base.scorer import Scorer
from cdm._heldout.calibrator import HeldOut, fit_calibration
from cdm._heldout.sampler import MIN_CLASSES, check_class_sizes
from cdm._measures.auto.candidates import NAMES, Candidates
from cdm._measures.compose.fused.contributions import contributions_of
from cdm._measures.compose.fused.scorer import FusedScorer
from cdm._util.columns import Columns, names_optional
from cdm._util.labels import class_codes
from cdm._util.progress import progress
from cdm._util.types import Doubles, Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_count, check_fraction, check_matrix, check_training_shape


class Blend(RatioMeasure[Scorer]):
    """A weighted mean of the log ratios of several models, calibrated on held-out classes.

    Parameters
    ----------
    shares : dict
        The share of each of "gaussian", "network", "cosine", "ranks", "kernel" and "mixture"
        that is to take part.
    seed : int
        Seeds the network, the kernel's landmarks and the mixture.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.
    """

    def __init__(
        self,
        shares: Mapping[str, float],
        *,
        seed: int = 0,
        verbose: bool = False,
    ) -> None:
        self.shares = shares
        self.seed = seed
        self.verbose = verbose

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels) -> Self:
        """Learn each model, and the calibration, from dense rows of at least four classes."""
        if not (isinstance(self.shares, Mapping) and self.shares and {*self.shares} <= {*NAMES}):
            raise ValueError(f"shares must be a dict with keys among {NAMES}, not {self.shares!r}.")
        for name, share in self.shares.items():
            check_fraction(share, f"shares[{name!r}]")
        rows = check_matrix(X, "X")
        check_training_shape(rows.shape)
        codes = class_codes(y, len(rows))[1]
        check_class_sizes(np.bincount(codes))
        with progress(self.verbose, "fitting", None, "step") as advance:
            candidates = Candidates(rows, codes, check_count(self.seed, "seed", 0), advance)
            if not candidates.folds:
                raise ValueError(
                    f"y has too few classes to hold some out: a blend takes {MIN_CLASSES}, two of "
                    "them with more than one row. Use AutoCDM."
                )
            return self._fit_from(candidates, Columns.of(self, X, rows.shape))

    def _fit_from(self, candidates: Candidates, columns: Columns) -> Self:
        names, rows = tuple(self.shares), candidates.rows
        tried = [candidates.tried(name) for name in names]
        shares = np.array([*self.shares.values()], np.float64)
        weights = shares * np.array([own.line.scale for own in tried])
        offsets = shares * np.array([own.line.offset for own in tried])

        def joined(parts: list[Scorer]) -> Scorer:
            if len(parts) == 1:
                return parts[0]
            whole = (None,) * len(names)
            scorer = FusedScorer(tuple(parts), names, whole, weights, offsets, columns=columns)
            return scorer.laid_out(scorer.check(rows[:1], "X"))

        def held_out(place: int) -> HeldOut:
            scorer, fold = joined([own.stand_ins[place] for own in tried]), candidates.folds[place]
            return offered(scorer, scorer.check(rows[fold.rows], "X"), fold.codes)

        base = candidates.gaussian._fitted_scorer()
        parts = [
            replace(candidates.learnt(name), columns=columns, usual=base.usual) for name in names
        ]
        with names_optional():
            folds = map(held_out, range(len(candidates.folds)))
            calibration = fit_calibration(
                folds, curve_for=candidates.n_classes, most_directions=candidates.dimension()
            )
            scorer = joined(parts)
        self._adopt(replace(scorer, calibration=calibration, usual=base.usual, prior=base.prior))
        self.suspects_ = candidates.suspects.rows
        return self

    def contributions(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None
    ) -> dict[str, Doubles]:
        """Each model's share of the scores, as `FusedCDM.contributions` gives it."""
        if isinstance(scorer := self._fitted_scorer(), FusedScorer):
            return contributions_of(scorer, X, Y, pairs)
        similarity = self.similarity(X, Y, pairs=pairs).astype(np.float64)
        return {next(iter(self.shares)): similarity, "overall": np.zeros_like(similarity)}
