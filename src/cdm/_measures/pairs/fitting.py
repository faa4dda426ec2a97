"""Fitting a score of pairs: the generative start, and how far held-out pairs let it move."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cdm._base.held_out import offered
from cdm._base.scorer import Scorer
from cdm._calibration.calibration import Calibration, Curve
from cdm._calibration.caution import STRAIGHT, cautious, doubt_of_new_classes
from cdm._calibration.line import fit_line, warn_if_useless
from cdm._calibration.trials import Trials
from cdm._heldout.dimension import concentration
from cdm._heldout.judge import log_errors
from cdm._heldout.sampler import MIN_CLASSES
from cdm._measures.gaussian.estimate import estimate_covariances
from cdm._measures.gaussian.fitting import GaussianFit, fit_gaussian
from cdm._measures.gaussian.fold_scores import length_factors
from cdm._measures.gaussian.model import GaussianModel
from cdm._measures.gaussian.settings import Settings
from cdm._measures.gaussian.shrinkage import shrunk_model
from cdm._measures.gaussian.space import GaussianSpace
from cdm._measures.gaussian.statistics import class_statistics
from cdm._measures.pairs.pair_loss import ListedPairs
from cdm._measures.pairs.quadratic import Descent, Objective, Start, correction
from cdm._measures.pairs.scorer import QuadraticScorer
from cdm._measures.pairs.training_pairs import N_FOLDS, BatchLesson, Lesson
from cdm._util.columns import Columns
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Indices

_PENALTIES = (100.0, 10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4)
_FEW_CLASSES_SHRINKAGE = (0.2, 0.2)
# Changes in the logarithm of an error: the least worth having, and one that ends the search.
_LEAST_GAIN = 0.003
_CLEAR_LOSS = 0.01
# Calibration alone can lower Cllr, and must not pay for a worse ranking.
_MOST_RANKING_LOSS = 0.01


@dataclass(frozen=True)
class Generative:
    """A Gaussian model, its score of pairs, and a sample of rows in its basis."""

    model: GaussianModel
    length_norm: bool
    start: Start
    sample: Indices
    features: Doubles
    curve: Curve | None = None
    """What the Gaussian measure would put after this start."""


@dataclass(frozen=True)
class Fold:
    """A start that never saw some rows, and those rows in its basis with their pairs."""

    training: Generative
    features: Doubles
    pairs: ListedPairs

    def scores(self, parameters: Doubles | None = None) -> Doubles:
        objective = Objective(self.training.start, self.features)
        chosen = np.zeros(objective.size) if parameters is None else parameters
        return self.pairs.scores(*objective.operands(chosen))

    def errors(self, parameters: Doubles | None = None) -> Doubles:
        return log_errors(self.pairs.same, self.scores(parameters))


def generative_start(
    lesson: Lesson, advance: Advance, *, with_folds: bool, may_normalise: bool
) -> tuple[Generative, list[Fold]]:
    """The calibrated start, and like starts for the folds if they are asked for or needed."""
    sizes = np.bincount(lesson.codes)
    enough = len(sizes) >= MIN_CLASSES and np.count_nonzero(sizes > 1) > 1
    # The Gaussian fit calibrates on pairs from any two classes, which only plain classes promise.
    calibrated = enough and type(lesson) is Lesson
    settings = Settings(
        shrinkage="auto" if enough else _FEW_CLASSES_SHRINKAGE,
        length_norm="auto" if enough and may_normalise else False,
        calibrate="auto" if calibrated else False,
        rank=None,
        method="em",
        marginal=True,
    )
    rows, codes = lesson.gaussian_rows, lesson.codes
    fit = fit_gaussian(class_statistics(rows, codes, len(sizes)), rows, codes, settings, advance)
    folds = []
    for number in range(N_FOLDS if with_folds or not calibrated else 0):
        if fold := _fold(lesson, fit, *lesson.split(number)):
            folds.append(fold)
        advance(1)
    if fit.calibration is None:
        scale, offset = _calibration(folds)
    else:
        scale, offset = fit.calibration.scales[0, 0], fit.calibration.offsets[0, 0]

    def adjusted(generative: Generative) -> Generative:
        return replace(generative, start=generative.start.calibrated(scale, offset))

    whole = _generative(lesson, fit.model, fit.length_norm, lesson.order)
    whole = replace(whole, curve=fit.calibration.curve if fit.calibration else None)
    return adjusted(whole), [replace(fold, training=adjusted(fold.training)) for fold in folds]


def _features(lesson: Lesson, model: GaussianModel, length_norm: bool, rows: Indices) -> Doubles:
    features = model.project(lesson.rows[rows])
    if length_norm:
        features *= length_factors(features**2, model.psi, len(model.psi))[:, None]
    return np.ascontiguousarray(features)


def _generative(
    lesson: Lesson, model: GaussianModel, length_norm: bool, rows: Indices
) -> Generative:
    sample = lesson.sample(rows)
    features = _features(lesson, model, length_norm, sample)
    start = Start.of_gaussian(model.psi)
    if isinstance(lesson, BatchLesson):
        styles = features - model.project(lesson.gaussian_rows[sample])
        start = Start.of_gaussian(model.psi, np.square(styles).mean(axis=0))
    return Generative(model, length_norm, start, sample, features)


def _fold(lesson: Lesson, fit: GaussianFit, training: Indices, held: Indices) -> Fold | None:
    """None if either side lacks a kind of pair."""
    held = lesson.sample(held)
    pairs = lesson.listed(held)
    if not (pairs.has_both_kinds and lesson.listed(lesson.sample(training), 1).has_both_kinds):
        return None
    codes = lesson.codes
    statistics = class_statistics(lesson.gaussian_rows, codes, int(codes.max()) + 1, training)
    if not statistics.varying.any():
        return None
    # A start that had seen the held-out rows would make any move away from it look bad.
    model = shrunk_model(estimate_covariances(statistics, "moments")[0], fit.settings, None)
    if model.psi.any():
        # The level of psi varies with the classes left out, and would shift all the scores.
        model = replace(
            model, psi=model.psi * np.clip(fit.model.psi.mean() / model.psi.mean(), 0.5, 2.0)
        )
    generative = _generative(lesson, model, fit.length_norm, training)
    return Fold(generative, _features(lesson, model, fit.length_norm, held), pairs)


def _calibration(folds: list[Fold]) -> tuple[float, float]:
    if not folds:
        return 1.0, 0.0
    scores = np.concatenate([fold.scores() for fold in folds])
    same = np.concatenate([fold.pairs.same for fold in folds])
    warn_if_useless(line := fit_line(Trials.listed(same, scores)))
    return line.scale, line.offset


def descent_from(generative: Generative, lesson: Lesson) -> Descent:
    pairs = lesson.training_pairs(generative.sample)
    return Descent(generative.start, generative.features, pairs)


def choose_penalty(lesson: Lesson, folds: list[Fold], advance: Advance) -> float:
    """Weaken the penalty while held-out pairs gain. Infinity keeps the start."""
    if len(folds) < 2:
        return math.inf
    descents = [descent_from(fold.training, lesson) for fold in folds]
    at_start = np.array([fold.errors() for fold in folds])
    chosen, best, lowest = math.inf, -_LEAST_GAIN, 0.0
    for penalty in _PENALTIES:
        trials = zip(folds, descents, strict=True)
        changes = np.array([fold.errors(one.run(penalty, advance)) for fold, one in trials])
        changes -= at_start
        by_fold = changes.mean(axis=1)
        cautious = by_fold.mean() + by_fold.std(ddof=1) / math.sqrt(len(folds))
        if cautious < best and changes[:, 0].mean() < _MOST_RANKING_LOSS:
            chosen, best = penalty, cautious - _LEAST_GAIN
        if by_fold.mean() > lowest + _CLEAR_LOSS:
            break
        lowest = min(lowest, by_fold.mean())
    return chosen


def with_caution(scorer: Scorer, lesson: Lesson, curve: Curve | None) -> Scorer:
    """With the lesson's prior, and a curve: by default one that keeps to what the lesson shows."""
    n_same, n_different = lesson.pair_counts()
    doubt = 0.0
    if not curve and type(lesson) is Lesson and not lesson.holds_out_rows:
        sample = lesson.sample(lesson.order)
        part = offered(scorer, lesson.rows[sample], lesson.codes[sample])
        dimension = 1 / concentration(part.score, part.codes)
        doubt = doubt_of_new_classes(int(lesson.codes.max()) + 1, dimension)
    curve = curve or cautious(STRAIGHT, n_same, n_different, doubt)
    calibration = Calibration(np.ones(1, np.int64), np.ones((1, 1)), np.zeros((1, 1)), curve)
    return replace(scorer, calibration=calibration, prior=n_same / (n_same + n_different))


def quadratic_scorer(
    space: GaussianSpace, start: Start, parameters: Doubles | None, columns: Columns
) -> QuadraticScorer:
    """The start with a learnt correction, or alone."""
    none, linear, constant = np.empty((0, 0)), np.empty(0), 0.0
    diagonal = start.cross, none, start.own, none
    if parameters is not None:
        cross, own, linear, constant = correction(start, parameters)
        diagonal = *_diagonalised(start.cross, cross), *_diagonalised(start.own, own)
    return QuadraticScorer(space, *diagonal, linear, start.constant + constant, columns=columns)


def _diagonalised(diagonal: Doubles, leading_block: Doubles) -> tuple[Doubles, Doubles]:
    values, axes = np.linalg.eigh(leading_block + np.diag(diagonal[: len(leading_block)]))
    return np.append(values, diagonal[len(values) :]), np.ascontiguousarray(axes.T)
