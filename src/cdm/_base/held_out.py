"""The last step of a fit: calibrating a ratio measure on classes left out of its training."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from cdm._base.ratio import RatioMeasure
from cdm._heldout.calibrator import Calibration, HeldOut, fit_calibration
from cdm._heldout.sampler import check_class_sizes, class_folds, report_too_few_classes
from cdm._util.progress import Advance
from cdm._util.types import Indices, Mask, Rows
from cdm._util.validation import check_option

CalibrateSetting: TypeAlias = Literal["auto"] | bool


def check_calibrate(value: Any) -> CalibrateSetting:
    setting: CalibrateSetting = check_option(value, "calibrate", ["auto", True, False])
    return setting


def check_classes(codes: Indices) -> None:
    """Refuse labels from which no prior over classes can be learnt."""
    check_class_sizes(np.bincount(codes))


def held_out_calibration(
    measure: RatioMeasure,
    rows: Rows,
    codes: Indices,
    refit: Callable[[Mask], RatioMeasure],
    calibrate: CalibrateSetting,
    advance: Advance,
) -> Calibration | None:
    """The calibration for a measure that was trained on these checked rows. It is not changed.

    ``refit(kept)`` trains an uncalibrated measure on the classes whose codes the mask marks, that
    is on ``rows[kept[codes]]``. Call this straight from ``fit``: a warning points at its caller.
    """
    if not calibrate:
        return None
    folds = class_folds(codes, measure._row_keys(rows))
    if not folds:
        report_too_few_classes(calibrate, "The measure stays uncalibrated", stacklevel=4)
        return None

    def held_out() -> Iterator[HeldOut]:
        for fold in folds:
            kept = np.ones(codes.max() + 1, bool)
            kept[fold.classes] = False
            yield refit(kept)._held_out(rows[fold.rows], fold.codes)
            advance(1)

    return fit_calibration(held_out(), sets=measure._pools)
