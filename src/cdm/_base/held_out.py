"""Calibrating a scorer on classes that it was not trained on."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from cdm._base.scorer import Scorer
from cdm._base.suspects import Suspects, find_suspects
from cdm._calibration.calibration import Calibration
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._heldout.calibrator import HeldOut, fit_calibration
from cdm._heldout.sampler import Fold, Sampler, report_too_few_classes
from cdm._util.labels import class_codes
from cdm._util.progress import Advance, progress
from cdm._util.types import FLOAT64, Floats, Indices, Labels, Mask, Rows
from cdm._util.validation import check_option

CalibrateSetting: TypeAlias = Literal["auto", "curve", "affine"] | bool


def check_calibrate(value: Any) -> CalibrateSetting:
    setting: CalibrateSetting = check_option(
        value, "calibrate", ["auto", "curve", "affine", True, False]
    )
    return setting


def calibration_by_folds(
    whole: Scorer,
    rows: Rows,
    codes: Indices,
    refit: Callable[[Mask], Scorer],
    calibrate: CalibrateSetting,
    advance: Advance,
    most_folds: int | None = None,
) -> Calibration | None:
    """The calibration for a scorer that was trained on these checked rows.

    ``refit(kept)`` trains an uncalibrated one on the classes whose codes the mask marks, that is
    on ``rows[kept[codes]]``.
    """
    if not calibrate:
        return None
    if not (folds := Sampler(codes, whole.keys(rows)).folds()[:most_folds]):
        report_too_few_classes(calibrate)
        return calibration_on_rows(whole, rows, codes, calibrate != "affine", advance)
    parts = _held_out(lambda fold: refit(fold.kept(codes)), rows, folds, advance)
    curve_for = None if calibrate == "affine" else int(codes.max()) + 1
    return fit_calibration(parts, sets=whole.pooling is not None, curve_for=curve_for)


def calibration_on(
    scorer: Scorer, X: Rows, y: Labels, method: str, verbose: bool
) -> tuple[Calibration, Suspects]:
    """The calibration of an uncalibrated scorer on a user's rows, of classes new to it."""
    curved = check_option(method, "method", ["curve", "affine"]) == "curve"
    rows = scorer.check(X, "X")
    codes = class_codes(y, rows.shape[0])[1]
    rows, codes = (suspects := find_suspects(rows, codes, scorer).report()).without(rows)
    with progress(verbose, "calibrating", None, "sample") as advance:
        calibration = calibration_on_rows(scorer, rows, codes, curved, advance)
    return calibration, suspects


def calibration_on_rows(
    scorer: Scorer, rows: Rows, codes: Indices, curved: bool, advance: Advance
) -> Calibration:
    """For a scorer that learnt nothing from these classes, or for too few to hold some out."""
    folds = Sampler(codes, scorer.keys(rows)).samples() if len(codes) else []
    return fit_calibration(
        _held_out(lambda fold: scorer, rows, folds, advance),
        sets=scorer.pooling is not None,
        curve_for=int(codes.max(initial=0)) + 1 if curved else None,
    )


def _held_out(
    scorer_for: Callable[[Fold], Scorer], rows: Rows, folds: list[Fold], advance: Advance
) -> Iterator[HeldOut]:
    for fold in folds:
        yield offered(scorer_for(fold), rows[fold.rows], fold.codes)
        advance(1)


def offered(scorer: Scorer, rows: Rows, codes: Indices) -> HeldOut:
    items = scorer.encode(rows, FLOAT64)

    def sets(members: Indices) -> Items:
        chosen, (n_sets, size) = items.take(members.ravel()), members.shape
        if size == 1 or scorer.pooling is None:
            return chosen
        return scorer.pooling.pool(chosen, np.arange(n_sets).repeat(size), n_sets, FLOAT64)

    def score(queries: Indices, entries: Indices) -> Floats:
        return sinks.matrix(scorer.scores(sets(queries), sets(entries), FLOAT64))

    return HeldOut(codes, score)
