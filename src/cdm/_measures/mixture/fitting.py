"""Fitting the mixture measure: fit the single Gaussian, then split it if that helps."""

from dataclasses import dataclass, replace

import numpy as np

from cdm._calibration.calibration import Calibration
from cdm._heldout.calibrator import fit_calibration
from cdm._heldout.sampler import Sampler, row_keys
from cdm._measures.gaussian.fitting import GaussianFit, fit_gaussian, fold_model
from cdm._measures.gaussian.settings import Settings
from cdm._measures.gaussian.shrinkage import ChosenShrinkage
from cdm._measures.gaussian.splits import Split, make_splits
from cdm._measures.gaussian.statistics import class_statistics
from cdm._measures.mixture import em as mixture_em
from cdm._measures.mixture.basis import MixtureBasis, head_size
from cdm._measures.mixture.em import Classes, Mixture
from cdm._measures.mixture.selection import (
    IMAGINED_CLASSES,
    LEAST_CLASSES_A_COMPONENT,
    Candidate,
    Learner,
    Trial,
    choose_among,
    choose_components,
)
from cdm._util.progress import Advance
from cdm._util.types import Array, Indices
from cdm._util.warn import warn

# The most classes and rows that a fold's mixtures, and the final one, learn from.
_FOLD_SAMPLE = (1000, 6000)
_FINAL_SAMPLE = (4000, 200_000)
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class MixtureFit:
    """A fitted mixture, and the single Gaussian from which it came."""

    single: GaussianFit
    mixture: Mixture | None
    """In the single Gaussian's basis; None if that Gaussian is itself the answer."""
    length_norm: bool
    calibration: Calibration | None
    n_iter: int
    n_imagined: float | None = None


def fit_mixture(
    X: Array,
    codes: Indices,
    n_classes: int,
    settings: Settings,
    advance: Advance,
    *,
    n_components: int | None,
    shared: bool,
    seed: int,
) -> MixtureFit:
    """Fit to finite rows with codes below `n_classes`; choose `n_components` if it is None."""
    statistics = class_statistics(X, codes, n_classes)
    single = fit_gaussian(statistics, X, codes, settings, advance)
    unmixed = MixtureFit(single, None, single.length_norm, single.calibration, single.n_iter)
    # A class of one row gives no same-class pair by which to judge a mixture.
    repeated = statistics.sizes > 1
    too_few = np.count_nonzero(repeated) < 2 * LEAST_CLASSES_A_COMPONENT
    if n_components == 1 or (n_components is None and too_few):
        return unmixed

    deviations = np.sqrt(statistics.variances()) * statistics.varying
    sampler = Sampler(codes, row_keys(X, statistics.centre(), deviations))
    learner = Learner(shared, settings.method == "plug-in", seed)
    # Normalising flatters one Gaussian on just the data that a mixture describes better as it is.
    norms = {single.length_norm, settings.length_norm is True}
    searching = n_components is None or settings.shrinkage == "auto" or len(norms) > 1
    splits = []
    if searching or settings.calibrate:
        splits = make_splits(statistics, X, codes, settings.method, advance)
    trials: dict[bool, list[Trial]] = {norm: [] for norm in norms}
    for split in splits:
        basis = _fold_basis(split, single, settings.rank)
        sample = sampler.draw(*_FOLD_SAMPLE, split.fold.classes)
        for norm in norms:
            own = replace(basis, length_norm=norm)
            trials[norm].append(Trial(split, own, own.classes(X, *sample), learner))
            advance(1)

    chosen = None
    if n_components is not None:
        fixed = 1 + max(single.shrinkage) * n_classes / n_components
        if isinstance(settings.shrinkage, ChosenShrinkage):
            fixed = settings.shrinkage.imagined_classes or fixed
        chosen = Candidate(n_components, fixed, single.length_norm)
        if splits and searching:
            imagined = IMAGINED_CLASSES if settings.shrinkage == "auto" else [fixed]
            chosen = choose_among(trials, n_components, imagined, advance)
    elif splits:
        held = np.unique(np.concatenate([split.fold.classes for split in splits]))
        n_held = int(np.count_nonzero(repeated[held]))
        chosen = choose_components(trials, single.length_norm, n_held, advance)
    if chosen is None:
        return unmixed

    head = head_size(single.model, single.estimate)
    basis = MixtureBasis(single.model, chosen.length_norm, head, settings.rank)
    classes = basis.classes(X, *sampler.draw(*_FINAL_SAMPLE))
    mixture, n_iter = _final_mixture(classes, basis, learner, chosen, advance)
    calibration = None
    if settings.calibrate and splits:
        calibration = fit_calibration(
            (
                one.held_out(chosen, settings.marginal, advance)
                for one in trials[chosen.length_norm]
            ),
            curve_for=settings.curve_for(n_classes),
        )
    return MixtureFit(single, mixture, chosen.length_norm, calibration, n_iter, chosen.n_imagined)


def _fold_basis(split: Split, single: GaussianFit, rank: int | None) -> MixtureBasis:
    model = fold_model(split, single.settings, single.model, rank)
    return MixtureBasis(model, single.length_norm, head_size(model, split.estimate), rank)


def _final_mixture(
    classes: Classes, basis: MixtureBasis, learner: Learner, chosen: Candidate, advance: Advance
) -> tuple[Mixture, int]:
    """Return the components in the whole basis, the heaviest first, and the steps taken."""
    likelihood = learner.likelihood(classes, basis, chosen.n_imagined)
    starts = learner.starts(classes, chosen.n_components)
    point, n_iter = likelihood.maximise(starts, _TOLERANCE, advance)
    if n_iter >= mixture_em.MAX_ITERATIONS:
        warn(
            f"The mixture's EM did not converge in {n_iter} steps. The model is usable, but its "
            "likelihood is short of the maximum; fewer components converge sooner.",
            "ConvergenceWarning",
        )
    mixture = basis.truncated(point.mixture)
    order = np.argsort(-mixture.weights.round(9), kind="stable")
    components = tuple(basis.widened(mixture.components[position]) for position in order)
    return Mixture(mixture.weights[order], components), n_iter
