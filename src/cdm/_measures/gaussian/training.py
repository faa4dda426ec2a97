"""From rows, from chunks of rows, or from a new domain's rows, to a Gaussian scorer."""

import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from cdm._base.measure import WITHOUT_TRAINING_ROWS
from cdm._base.suspects import find_suspects, sampler_of
from cdm._base.usual_rows import UsualRows
from cdm._measures.gaussian import adaptation
from cdm._measures.gaussian.estimate import Estimate, estimate_covariances
from cdm._measures.gaussian.fitting import check_statistics, fit_gaussian
from cdm._measures.gaussian.scorer import GaussianScorer, Origin
from cdm._measures.gaussian.settings import Settings
from cdm._measures.gaussian.shrinkage import shrunk_model
from cdm._measures.gaussian.space import KALDI_NORMS, GaussianSpace
from cdm._measures.gaussian.statistics import ClassStatistics, class_statistics
from cdm._measures.gaussian.summary import MOST_CLASSES, Summary, merge, sample_budget
from cdm._util.columns import Columns
from cdm._util.labels import match_share_of_sizes
from cdm._util.progress import progress
from cdm._util.types import Array, Indices
from cdm._util.warn import warn

_MOST_INFLATION = 3


def learn(
    statistics: ClassStatistics,
    sample: Array,
    codes: Indices,
    settings: Settings,
    columns: Columns,
    verbose: bool,
) -> GaussianScorer:
    as_kaldi = settings.length_norm in KALDI_NORMS
    plain = replace(settings, length_norm=True) if as_kaldi else settings
    with progress(verbose, "fitting", None, "step") as advance:
        fit = fit_gaussian(statistics, sample, codes, plain, advance)
    return GaussianScorer(
        GaussianSpace(fit.model, settings.length_norm if as_kaldi else fit.length_norm),
        settings.marginal,
        Origin(fit.estimate, fit.settings, settings.rank, 1 + fit.n_iter),
        columns=columns,
        calibration=fit.calibration,
        usual=UsualRows.of(sample, codes),
        prior=match_share_of_sizes(statistics.sizes),
    )


def sample_of(rows: Array, codes: Indices, kept: Indices) -> tuple[Array, Indices]:
    """Of the kept rows, so that memory-mapped ones are never copied whole."""
    chosen = sampler_of(rows, codes).draw(MOST_CLASSES, sample_budget(rows.shape[1]))[0]
    chosen = np.intersect1d(chosen, kept)
    return np.asarray(rows[chosen]), codes[chosen]


@dataclass(eq=False)
class Stream:
    """The rows seen so far, summarised, and the settings that were in force at the last of them.

    It holds a sample of the rows, so only a copy that is meant to resume training keeps it.
    """

    summaries: tuple[Summary, ...]
    settings: Settings
    columns: Columns
    result: GaussianScorer | None = None

    @property
    def ready(self) -> bool:
        return self.result is not None

    def scorer(self, verbose: bool) -> GaussianScorer:
        if self.result is None:  # Threads that race to here all arrive at the same model.
            whole = reduce(merge, self.summaries).resolved()
            self.result = learn(*_cleaned(whole), self.settings, self.columns, verbose)
        return self.result

    def without_rows(self) -> GaussianScorer | None:
        """None if they are too few for a model."""
        try:
            return self.scorer(False)
        except ValueError:
            return None

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.without_rows() if WITHOUT_TRAINING_ROWS in memo else self


def _cleaned(whole: Summary) -> tuple[ClassStatistics, Array, Indices]:
    """Statistics cannot give a bad row back. If they hold one, the clean sample serves alone."""
    sample, codes, statistics = whole.sample, whole.sample_codes, whole.statistics
    suspects = find_suspects(sample, codes)
    suspects.report("the model was learnt from the rest of this sample of the chunks", False)
    if not len(suspects.rows) and len(codes) in (0, statistics.sizes.sum()):
        return statistics, sample, codes
    kept = suspects.kept
    of_sample = class_statistics(sample, codes, len(statistics.sizes), kept)
    if not len(suspects.rows):
        # A sparse column can vary far more outside a sample than in it.
        dense = 2 * np.count_nonzero(sample != np.median(sample, axis=0), axis=0) > len(sample)
        inflated = dense & (statistics.noise() > _MOST_INFLATION * of_sample.noise())
        if not inflated.any():
            return statistics, sample, codes
        warn(
            f"Column {inflated.argmax()} varies far more within the classes than in a sample of "
            "the rows, so the model was learnt from that sample alone. Check the column for "
            "codes that stand for missing values."
        )
    return of_sample, sample[kept], codes[kept]


class LocalStream(Stream):
    """That of `fit`. A fitted measure that is passed around should not carry rows unasked."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.result

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.result,)


def adapted_to_rows(
    scorer: GaussianScorer, rows: Array, within_share: float, between_share: float
) -> GaussianScorer:
    new = class_statistics(rows, np.zeros(len(rows), np.int64), 1)
    if not np.isfinite(new.scatter).all():
        raise ValueError("X varies too much for its covariance to fit float64. Rescale it.")
    estimate = adaptation.adapt_unlabelled(_unshrunk(scorer), new, within_share, between_share)
    return _reshrunk(replace(scorer, usual=UsualRows.of(rows)), estimate)


def adapted_to_classes(
    scorer: GaussianScorer, rows: Array, codes: Indices, weight: float
) -> GaussianScorer:
    statistics = class_statistics(rows, codes, int(codes.max()) + 1)
    check_statistics(statistics)
    new = estimate_covariances(statistics, "em")[0]
    scorer = replace(scorer, usual=UsualRows.of(rows, codes))
    return _reshrunk(scorer, adaptation.interpolate(_unshrunk(scorer), new, weight))


def _unshrunk(scorer: GaussianScorer) -> Estimate:
    return scorer.origin.estimate or adaptation.estimate_of(scorer.space.model)


def _reshrunk(scorer: GaussianScorer, estimate: Estimate) -> GaussianScorer:
    origin = replace(scorer.origin, estimate=estimate)
    model = shrunk_model(estimate, origin.shrinkage, origin.rank)
    return replace(scorer, space=replace(scorer.space, model=model), origin=origin)
