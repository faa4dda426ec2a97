"""Fitting the Gaussian measure: estimate, choose the settings, shrink, calibrate."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from cdm._base.suspects import sampler_of
from cdm._calibration.calibration import Calibration
from cdm._heldout.calibrator import HeldOut, fit_calibration
from cdm._heldout.sampler import check_class_sizes, report_too_few_classes
from cdm._measures.gaussian.estimate import Estimate, estimate_covariances
from cdm._measures.gaussian.fold_scores import held_out_scorer
from cdm._measures.gaussian.model import GaussianModel
from cdm._measures.gaussian.selection import Candidate, choose_settings
from cdm._measures.gaussian.settings import Settings
from cdm._measures.gaussian.shrinkage import (
    ChosenShrinkage,
    Shrinkage,
    in_mixed_units,
    shrunk_model,
)
from cdm._measures.gaussian.splits import Split, make_splits
from cdm._measures.gaussian.statistics import ClassStatistics
from cdm._util.progress import Advance
from cdm._util.types import Array, Doubles, Indices
from cdm._util.warn import warnings_held

# Near centred cosine, since a few classes say little about the next one.
FALLBACK = (0.87, 0.8)
# A fold can be singular although the whole is not, and no shrinkage was asked for.
_SINGULAR_FOLD_WITHIN = 0.01


@dataclass(frozen=True)
class GaussianFit:
    """A fitted model and all that was chosen on the way to it."""

    model: GaussianModel
    estimate: Estimate
    """Unshrunk: ``shrunk_model(estimate, settings, rank)`` gives `model`."""
    settings: Shrinkage
    length_norm: bool
    calibration: Calibration | None
    n_iter: int
    """Zero where the estimate has a closed form."""

    @property
    def shrinkage(self) -> tuple[float, float]:
        """The within-class and between-class shrinkage."""
        return self.settings.within, self.settings.between


def fit_gaussian(
    statistics: ClassStatistics,
    sample: Array,
    sample_codes: Indices,
    settings: Settings,
    advance: Advance,
) -> GaussianFit:
    """Fit the model to statistics, holding out classes of a sample of the rows behind them.

    Only "auto" settings and calibration read the sample. It serves best with up to 30 random rows
    from each of up to 1,000 random classes, and more rows a class when the classes are few.
    """
    check_statistics(statistics)
    estimate, n_iter = estimate_covariances(statistics, settings.method, advance)
    mixed_units, rank = in_mixed_units(estimate), settings.rank
    shrinkage = None
    if isinstance(settings.shrinkage, ChosenShrinkage):
        shrinkage = settings.shrinkage.full
    elif not isinstance(settings.shrinkage, str):
        shrinkage = Shrinkage(*settings.shrinkage, mixed_units)
    normalise = None if settings.length_norm == "auto" else bool(settings.length_norm)

    splits = []
    if settings.holds_out:
        splits = make_splits(statistics, sample, sample_codes, settings.method, advance)
        if not splits:
            searches = shrinkage is None or normalise is None
            fallback = (
                f"Settings left at 'auto' fall back to shrinkage={FALLBACK}, length_norm=False."
            )
            report_too_few_classes(settings.calibrate, fallback if searches else "")
    if splits and (shrinkage is None or normalise is None):
        chosen = choose_settings(
            splits, shrinkage, normalise, mixed_units=mixed_units, rank=rank, advance=advance
        )
    else:
        chosen = Candidate(shrinkage or Shrinkage(*FALLBACK, mixed_units), bool(normalise))
    model = shrunk_model(estimate, chosen.shrinkage, rank)
    calibration = None
    if settings.calibrate:
        n_classes = int(np.count_nonzero(statistics.sizes))
        parts = (
            _held_out(splits, n_classes, chosen, model, rank, settings.marginal, advance)
            if splits
            else _seen(sample, sample_codes, model, chosen.length_norm, settings.marginal)
        )
        # With too few classes there has been a warning, and a second would add nothing.
        with nullcontext() if splits or settings.calibrate != "auto" else warnings_held():
            calibration = fit_calibration(parts, curve_for=settings.curve_for(n_classes))
    return GaussianFit(model, estimate, chosen.shrinkage, chosen.length_norm, calibration, n_iter)


def fold_model(
    split: Split, settings: Shrinkage, final: GaussianModel, rank: int | None
) -> GaussianModel:
    """The model without a fold's classes, which stands in for the final one on that fold."""
    if settings.within == 0 and not split.estimate.within.all():
        settings = replace(settings, within=_SINGULAR_FOLD_WITHIN)
    model = shrunk_model(split.estimate, settings, rank, split.frames.get(settings.standardise))
    # Without the marginal a score includes the density's constant: use the final model's.
    missing = len(final.psi) - len(model.psi)
    return replace(model, log_det_within=final.log_det_within + missing * np.log(2 * np.pi))


def _held_out(
    splits: list[Split],
    n_classes: int,
    chosen: Candidate,
    final: GaussianModel,
    rank: int | None,
    marginal: bool,
    advance: Advance,
) -> Iterator[HeldOut]:
    for split in splits:
        model = fold_model(split, chosen.shrinkage, final, rank)
        model = replace(
            model, mean=fold_mean(model.mean, final.mean, len(split.fold.classes) / n_classes)
        )
        if model.psi.any():
            # The level of psi varies with the classes left out, and would shift all the scores.
            level = np.clip(final.psi.mean() / model.psi.mean(), 0.5, 2.0)
            model = replace(model, psi=level * model.psi)
        yield held_out_scorer(
            model, split.rows, split.fold.codes, length_norm=chosen.length_norm, marginal=marginal
        )
        advance(1)


def _seen(
    rows: Array, codes: Indices, model: GaussianModel, length_norm: bool, marginal: bool
) -> Iterator[HeldOut]:
    """The training classes themselves, where they are too few to hold some out."""
    for fold in sampler_of(rows, codes).samples():
        own = np.asarray(rows[fold.rows], np.float64)
        yield held_out_scorer(model, own, fold.codes, length_norm=length_norm, marginal=marginal)


def fold_mean(own: Doubles, final: Doubles, share: float) -> Doubles:
    """A centre that is as far off for the fold's classes as the final mean is for new ones.

    All rows share the error of the mean, so it makes any two look alike: their product gains
    1 / C of the variance of a class mean if C classes were averaged. Among many columns that
    outweighs the spread of the scores. The fold's own mean errs more than the final one, which
    for these classes errs the other way. The point between them that gives 1 / C is returned.
    ``share`` is that of the classes which the fold holds out.
    """
    step = share / (1 + np.sqrt(1 - share**2))
    return np.asarray(own + step * (final - own))


def check_statistics(statistics: ClassStatistics) -> None:
    check_class_sizes(statistics.sizes)
    if not statistics.varying.any():
        raise ValueError("Every row of X is the same. Pass features that vary.")
    with np.errstate(over="ignore", invalid="ignore"):
        variances = statistics.variances()
    if (extreme := statistics.varying & ~((variances > 1e-280) & (variances < 1e280))).any():
        raise ValueError(
            f"Column {extreme.argmax()} of X varies too much or too little for its variance to be "
            "computed in float64. Rescale it."
        )
