"""The models that a blend can hold, each learnt from all classes and without each fold's."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cdm._base.held_out import offered
from cdm._base.measure import scorer_of
from cdm._base.scorer import Scorer
from cdm._base.suspects import Suspects, find_suspects, quiet_about_suspects, sampler_of
from cdm._calibration.line import Line, fit_line
from cdm._calibration.trials import Trials
from cdm._engine import sinks
from cdm._heldout.dimension import concentration
from cdm._heldout.judge import Judge
from cdm._heldout.sampler import Fold, Sampler
from cdm._measures.cosine.fitting import dense_cosine
from cdm._measures.gaussian.estimator import GaussianCDM
from cdm._measures.gaussian.fitting import fold_mean
from cdm._measures.gaussian.scorer import GaussianScorer
from cdm._measures.mixture.estimator import MixtureCDM
from cdm._measures.network.fitting import Learner, plain_gaussian
from cdm._util.columns import Columns
from cdm._util.progress import Advance
from cdm._util.types import FLOAT64, Array, Floats, Indices

NAMES = ("gaussian", "network", "cosine", "ranks", "kernel", "mixture")
_MOST_FOLDS = 4
_FOLD_SAMPLE = (2000, 6000)
# A mixture needs many classes for each column.
_MIXTURE_COMPONENTS, _MOST_MIXTURE_COLUMNS, _LEAST_MIXTURE_CLASSES = 3, 32, 150


@dataclass(frozen=True)
class Tried:
    """A model on the folds."""

    stand_ins: list[Scorer]
    trials: list[tuple[Floats, Floats]]
    """Each fold's scores of matches, and of other pairs."""
    line: Line


@dataclass
class Candidates:
    """Each is tried once, whether `AutoCDM` is choosing a blend or a `Blend` is being fitted."""

    given_rows: Array
    given_codes: Indices
    seed: int
    advance: Advance
    _tried: dict[str, Tried] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.suspects: Suspects = find_suspects(self.given_rows, self.given_codes).report()
        self.rows, self.codes = self.suspects.without(self.given_rows)
        self.n_classes = int(self.codes.max()) + 1
        self.sampler: Sampler = sampler_of(self.rows, self.codes)
        self.folds: list[Fold] = self.sampler.folds()[:_MOST_FOLDS]
        self.judges = [Judge(fold) for fold in self.folds]

    @property
    def worth_trying(self) -> tuple[str, ...]:
        suits_a_mixture = (
            self.rows.shape[1] <= _MOST_MIXTURE_COLUMNS
            and (np.bincount(self.codes) > 1).sum() >= _LEAST_MIXTURE_CLASSES
        )
        return tuple(name for name in NAMES if name != "mixture" or suits_a_mixture)

    @cached_property
    def gaussian(self) -> GaussianCDM:
        with quiet_about_suspects(), warnings.catch_warnings():
            # Another model may yet succeed where it fails.
            warnings.filterwarnings("ignore", "The calibration failed")
            return GaussianCDM().fit(self.given_rows, self.given_codes)

    def tried(self, name: str) -> Tried:
        if name not in self._tried:
            stand_ins = [self.learnt(name, fold.classes) for fold in self.folds]
            trials, pooled = [], []
            for scorer, fold, judge in zip(stand_ins, self.folds, self.judges, strict=True):
                items = scorer.encode(self.rows[fold.rows[judge.rows]], FLOAT64)
                trials.append(judge.trials(sinks.matrix(scorer.scores(items, items, FLOAT64))))
                pooled.append(Trials.of(*trials[-1], judge.n_classes))
            self._tried[name] = Tried(stand_ins, trials, fit_line(Trials.pooled(pooled)))
            self.advance(1)
        return self._tried[name]

    def dimension(self) -> float:
        """In how many directions a class varies. Learnt features show more, and know no more."""
        parts = [
            offered(scorer, self.rows[fold.rows], fold.codes)
            for scorer, fold in zip(self.tried("gaussian").stand_ins, self.folds, strict=True)
        ]
        return 1 / float(np.mean([concentration(part.score, part.codes) for part in parts]))

    def learnt(self, name: str, excluded: Indices | None = None) -> Scorer:
        """An uncalibrated scorer, from all the classes but these."""
        base, columns = self.gaussian._fitted_scorer(), Columns("AutoCDM", self.rows.shape[1])
        match name:
            case "network" | "ranks" | "kernel":
                settings = columns, self.seed, self.advance, base
                return Learner(name, self.rows, self.sampler, *settings)(excluded)
            case "cosine":
                return dense_cosine(self.rows, False, columns)
            case "mixture":
                mixture = MixtureCDM(
                    _MIXTURE_COMPONENTS,
                    shrinkage=self.gaussian.shrinkage_,
                    calibrate=False,
                    random_state=self.seed,
                )
                with quiet_about_suspects():
                    return scorer_of(mixture.fit(*self._sample(excluded)))
        return base.calibrated(None) if excluded is None else self._without(base, excluded)

    def _sample(self, excluded: Indices | None) -> tuple[Array, Indices]:
        if excluded is None:
            return self.rows, self.codes
        chosen, sizes = self.sampler.draw(*_FOLD_SAMPLE, excluded)
        return self.rows[chosen], np.arange(len(sizes)).repeat(sizes)

    def _without(self, base: GaussianScorer, excluded: Indices) -> Scorer:
        space, settings = base.space, base.origin.shrinkage
        own = plain_gaussian(
            *self._sample(excluded), settings, bool(space.length_norm), space.model.psi.mean()
        )
        mean = fold_mean(own.space.model.mean, space.model.mean, len(excluded) / self.n_classes)
        return replace(own, space=replace(own.space, model=replace(own.space.model, mean=mean)))
