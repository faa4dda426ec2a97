"""The parameters of a Gaussian fit, and their checks."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from cdm._base.held_out import check_calibrate
from cdm._measures.gaussian.shrinkage import ChosenShrinkage
from cdm._measures.gaussian.space import KALDI_NORMS
from cdm._util.validation import check_count, check_fraction, check_option

ShrinkageSetting: TypeAlias = Literal["auto"] | float | tuple[float, float]


@dataclass(frozen=True)
class Settings:
    """The checked parameters of a fit."""

    shrinkage: str | tuple[float, float]
    length_norm: str | bool
    calibrate: str | bool
    rank: int | None
    method: str
    marginal: bool

    @property
    def holds_out(self) -> bool:
        """Whether the fit needs rows, and not only their statistics."""
        return "auto" in (self.shrinkage, self.length_norm) or bool(self.calibrate)

    def curve_for(self, n_classes: int) -> int | None:
        """As `fit_calibration` takes it."""
        return None if self.calibrate == "affine" else n_classes


def checked_settings(measure: Any) -> Settings:
    norm = check_option(measure.length_norm, "length_norm", ["auto", True, False, *KALDI_NORMS])
    marginal = check_option(measure.marginal, "marginal", [True, False])
    if norm in KALDI_NORMS and not marginal:
        raise ValueError(f"length_norm={norm!r} needs marginal=True. Use length_norm=True.")
    if norm == "auto" and isinstance(measure.shrinkage, ChosenShrinkage):
        norm = measure.shrinkage.length_norm
    return Settings(
        check_shrinkage(measure.shrinkage),
        norm,
        check_calibrate(measure.calibrate),
        None if measure.rank is None else check_count(measure.rank, "rank"),
        check_option(measure.method, "method", ["em", "plug-in"]),
        marginal,
    )


def check_shrinkage(value: Any) -> str | tuple[float, float]:
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f"shrinkage must be 'auto', a number or a pair, not {value!r}.")
        return value
    if isinstance(value, ChosenShrinkage):
        return value
    pair = tuple(value) if np.ndim(value) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"shrinkage must be a number or a (within, between) pair, not {value!r}.")
    return check_fraction(pair[0], "shrinkage"), check_fraction(pair[1], "shrinkage")
