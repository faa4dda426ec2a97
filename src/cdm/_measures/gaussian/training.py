"""The state of a GaussianCDM between its rows and its model: settings, chunks, and the result."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from cdm._measures.gaussian import adaptation
from cdm._measures.gaussian.estimate import Estimate, estimate_covariances
from cdm._measures.gaussian.fitting import Settings, check_statistics, fit_gaussian
from cdm._measures.gaussian.model import GaussianModel
from cdm._measures.gaussian.shrinkage import Shrinkage, shrunk_model
from cdm._measures.gaussian.space import KALDI_NORMS, GaussianSpace
from cdm._measures.gaussian.statistics import ClassStatistics, class_statistics
from cdm._measures.gaussian.summary import Summary, merge
from cdm._util.progress import progress
from cdm._util.saveable import saved_as
from cdm._util.types import Array, Indices
from cdm._util.validation import check_count, check_fraction, check_option


def checked_settings(measure: Any) -> Settings:
    norm = check_option(measure.length_norm, "length_norm", ["auto", True, False, *KALDI_NORMS])
    marginal = check_option(measure.marginal, "marginal", [True, False])
    if norm in KALDI_NORMS and not marginal:
        raise ValueError(f"length_norm={norm!r} needs marginal=True. Use length_norm=True.")
    return Settings(
        check_shrinkage(measure.shrinkage),
        norm,
        check_option(measure.calibrate, "calibrate", ["auto", True, False]),
        None if measure.rank is None else check_count(measure.rank, "rank"),
        check_option(measure.method, "method", ["em", "plug-in"]),
        marginal,
    )


def check_shrinkage(value: Any) -> str | tuple[float, float]:
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f"shrinkage must be 'auto', a number or a pair, not {value!r}.")
        return value
    pair = tuple(value) if np.ndim(value) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"shrinkage must be a number or a (within, between) pair, not {value!r}.")
    return check_fraction(pair[0], "shrinkage"), check_fraction(pair[1], "shrinkage")


@saved_as("GaussianTrained")
@dataclass(frozen=True)
class Trained:
    """A model ready to score, and how it came about."""

    space: GaussianSpace
    marginal: bool = True
    rank: int | None = None
    estimate: Estimate | None = None
    """Before shrinkage, for adaptation. None for a model that was given."""
    shrinkage: Shrinkage = Shrinkage()  # noqa: RUF009 (it is frozen)
    n_iter: int = 0

    @classmethod
    def given(cls, model: GaussianModel, length_norm: str | bool) -> "Trained":
        return cls(GaussianSpace(model, length_norm, None))

    @classmethod
    def learnt(
        cls,
        statistics: ClassStatistics,
        sample: Array,
        codes: Indices,
        settings: Settings,
        verbose: bool,
    ) -> "Trained":
        as_kaldi = settings.length_norm in KALDI_NORMS
        plain = replace(settings, length_norm=True) if as_kaldi else settings
        with progress(verbose, "fitting", None, "step") as advance:
            fit = fit_gaussian(statistics, sample, codes, plain, advance)
        length_norm = settings.length_norm if as_kaldi else fit.length_norm
        space = GaussianSpace(fit.model, length_norm, fit.calibration)
        return cls(
            space, settings.marginal, settings.rank, fit.estimate, fit.settings, 1 + fit.n_iter
        )

    def adapted_to_rows(self, rows: Array, within_share: float, between_share: float) -> "Trained":
        new = class_statistics(rows, np.zeros(len(rows), np.int64), 1)
        if not np.isfinite(new.scatter).all():
            raise ValueError("X varies too much for its covariance to fit float64. Rescale it.")
        return self._reshrunk(
            adaptation.adapt_unlabelled(self._unshrunk(), new, within_share, between_share)
        )

    def adapted_to_classes(self, rows: Array, codes: Indices, weight: float) -> "Trained":
        statistics = class_statistics(rows, codes, int(codes.max()) + 1)
        check_statistics(statistics)
        new = estimate_covariances(statistics, "em")[0]
        return self._reshrunk(adaptation.interpolate(self._unshrunk(), new, weight))

    def _unshrunk(self) -> Estimate:
        return self.estimate or adaptation.estimate_of(self.space.model)

    def _reshrunk(self, estimate: Estimate) -> "Trained":
        model = shrunk_model(estimate, self.shrinkage, self.rank)
        return replace(self, space=replace(self.space, model=model), estimate=estimate)


@saved_as("GaussianChunks")
@dataclass(frozen=True)
class Chunks:
    """The rows seen so far, summarised, and the settings that were in force at the last of them."""

    summaries: tuple[Summary, ...]
    settings: Settings

    def trained(self, verbose: bool) -> Trained:
        whole = reduce(merge, self.summaries)
        return Trained.learnt(
            whole.statistics, whole.sample, whole.sample_codes, self.settings, verbose
        )
