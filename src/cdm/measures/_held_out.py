"""The last step of a fit: calibrating a ratio measure on classes left out of its training."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from cdm._fitting.calibration import Calibration, HeldOut, fit_calibration
from cdm._fitting.folds import MIN_CLASSES, class_folds
from cdm._progress import Advance
from cdm._types import Indices, Mask, Rows
from cdm._validation import check_option
from cdm.measures._ratio import RatioMeasure

CalibrateSetting: TypeAlias = Literal["auto"] | bool


def check_calibrate(value: Any) -> CalibrateSetting:
    setting: CalibrateSetting = check_option(value, "calibrate", ["auto", True, False])
    return setting


def check_classes(codes: Indices) -> None:
    """Refuse labels from which no prior over classes can be learnt."""
    sizes = np.bincount(codes)
    if len(sizes) < 2:
        raise ValueError(
            "y has only 1 class, so nothing shows how classes differ. Pass at least two classes."
        )
    if sizes.max() < 2:
        raise ValueError(
            "Every class in y has one row, so nothing shows how a class varies. "
            "Pass two rows or more for some classes."
        )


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
        _report_too_few_classes(calibrate)
        return None

    def held_out() -> Iterator[HeldOut]:
        for fold in folds:
            kept = np.ones(codes.max() + 1, bool)
            kept[fold.classes] = False
            yield refit(kept)._held_out(rows[fold.rows], fold.codes)
            advance(1)

    return fit_calibration(held_out(), sets=measure._pools)


def _report_too_few_classes(calibrate: CalibrateSetting) -> None:
    cause = (
        f"y has too few classes to hold some out: that takes {MIN_CLASSES}, "
        "two of them with more than one row."
    )
    if calibrate != "auto":
        raise ValueError(f"calibrate=True is impossible. {cause} Pass calibrate=False.")
    warnings.warn(
        f"{cause} The measure stays uncalibrated, so probabilities may be overconfident. "
        "Add classes, or pass calibrate=False.",
        UserWarning,
        stacklevel=4,
    )
