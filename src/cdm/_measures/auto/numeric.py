"""The choice for dense rows: from cosine up through the Gaussian to learnt features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from cdm._base.held_out import calibration_on_rows, offered
from cdm._base.measure import scorer_of
from cdm._base.scorer import Scorer
from cdm._base.suspects import find_suspects, quiet_about_suspects, sampler_of
from cdm._base.usual_rows import UsualRows
from cdm._engine import sinks
from cdm._heldout.calibrator import fit_calibration
from cdm._heldout.judge import Judge
from cdm._heldout.sampler import Fold, Sampler
from cdm._measures.auto.choice import Choice, on_duplicates, showing
from cdm._measures.auto.gate import CANDIDATES, Gate
from cdm._measures.compose.fused.estimator import FusedCDM
from cdm._measures.compose.fused.scorer import FusedScorer
from cdm._measures.cosine.estimator import CosineCDM
from cdm._measures.cosine.fitting import calibrated_cosine, dense_cosine
from cdm._measures.gaussian.estimator import GaussianCDM
from cdm._measures.gaussian.fitting import FALLBACK, fold_mean
from cdm._measures.gaussian.scorer import GaussianScorer
from cdm._measures.mixture.estimator import MixtureCDM
from cdm._measures.network.estimator import GaussianOnFeatures, NetworkCDM
from cdm._measures.network.fitting import Learner, plain_gaussian
from cdm._util.columns import Columns, names_optional
from cdm._util.progress import Advance
from cdm._util.tabulate import tabulated
from cdm._util.types import FLOAT64, Array, Doubles, Indices

_MOST_FOLDS = 4
_FOLD_SAMPLE = (2000, 6000)
_COLUMNS_OF_AN_EMBEDDING = 64
# A mixture needs many classes for each column.
_MIXTURE_COMPONENTS, _MOST_MIXTURE_COLUMNS, _LEAST_MIXTURE_CLASSES = 3, 32, 150
# Cosine is good enough if it errs less than this on the training rows.
_FEW_ERRORS = 0.02

# From the classes to leave out, or None, to an uncalibrated scorer.
Learn = Callable[[Indices | None], Scorer]


def without_labels(rows: Array, columns: Columns, advance: Advance) -> Choice:
    suspects = find_suspects(rows, np.arange(len(rows)), labels=False).report()
    rows = suspects.without(rows)[0]
    factors = _evening_factors(rows)
    found = calibrated_cosine(
        dense_cosine(rows, True, columns, factors), rows, None, "curve", advance
    )
    measure = showing(CosineCDM(centre=True), replace(found.scorer, usual=UsualRows.of(rows)))
    units = "" if factors is None else ", with the columns scaled alike since their units differ"
    return Choice(
        measure,
        f"Centred cosine{units}.\n{on_duplicates(found.share or 0, len(rows))}",
        suspects.rows,
    )


def _evening_factors(rows: Array) -> Doubles | None:
    """None if the columns seem to be in one unit."""
    variances = rows[:: len(rows) // 10_000 + 1].var(axis=0, dtype=np.float64)
    varying = variances > 1e-24 * rows.mean(axis=0, dtype=np.float64) ** 2
    if not varying.any() or variances[varying].mean() <= 10 * np.median(variances[varying]):
        return None
    return np.asarray(
        varying / np.sqrt(np.maximum(variances, np.quantile(variances[varying], 0.25) + 1e-300))
    )


def with_labels(
    rows: Array, codes: Indices, columns: Columns, seed: int, advance: Advance
) -> Choice:
    suspects = find_suspects(rows, codes).report()
    rows, codes = suspects.without(rows)
    sampler = sampler_of(rows, codes)
    with quiet_about_suspects():
        if folds := sampler.folds()[:_MOST_FOLDS]:
            choice = _Search(rows, codes, sampler, folds, columns, seed, advance).run()
        else:
            choice = _for_few_classes(rows, codes, columns, advance)
    return replace(choice, suspects=suspects.rows)


def _for_few_classes(rows: Array, codes: Indices, columns: Columns, advance: Advance) -> Choice:
    """No class can be held out, so nothing shows that a model would serve new ones."""
    cosine: Any = showing(
        CosineCDM(centre=False, calibrate="curve"), dense_cosine(rows, False, columns)
    )
    sample = sampler_of(rows, codes).samples()[0]
    embedding = rows.shape[1] >= _COLUMNS_OF_AN_EMBEDDING and _evening_factors(rows) is None
    if embedding or 1 - cosine.score(rows[sample.rows], sample.codes) < _FEW_ERRORS:
        measure, why = cosine, "Plain cosine, which assumes nothing"
    else:
        measure = GaussianCDM(shrinkage=FALLBACK, length_norm=False, calibrate=False).fit(
            rows, codes
        )
        why = "The Gaussian prior, strongly shrunk, since plain cosine confuses these classes"
    scorer = replace(scorer_of(measure), columns=columns, usual=UsualRows.of(rows, codes))
    scorer = scorer.calibrated(calibration_on_rows(scorer, rows, codes, True, advance))
    return Choice(
        showing(measure, scorer),
        f"Too few classes to hold some out.\n{why}. It is calibrated on the training rows.",
    )


@dataclass
class _Search:
    rows: Array
    codes: Indices
    sampler: Sampler
    folds: list[Fold]
    columns: Columns
    seed: int
    advance: Advance

    def run(self) -> Choice:
        gaussian = GaussianCDM(calibrate="curve").fit(self.rows, self.codes)
        base = replace(gaussian._fitted_scorer(), columns=self.columns)
        n_classes = int(self.codes.max()) + 1
        gate = Gate([Judge(fold) for fold in self.folds], n_classes)
        models = self._models(gaussian, base)
        stand_ins: dict[str, list[Scorer]] = {}
        for name, (_, learn) in models.items():
            stand_ins[name] = [learn(fold.classes) for fold in self.folds]
            samples = (
                self.rows[fold.rows[judge.rows]]
                for fold, judge in zip(self.folds, gate.judges, strict=True)
            )
            gate.offer(
                name, [_matrix(*both) for both in zip(stand_ins[name], samples, strict=True)]
            )
            self.advance(1)
        if list(gate.shares) == ["gaussian"]:
            return Choice(showing(gaussian, base), _summary(gate))

        names = tuple(gate.shares)
        weights, offsets = (
            np.array([gate.lines[name] for name in names]) * np.c_[list(gate.shares.values())]
        ).T.copy()

        def joined(parts: list[Scorer]) -> Scorer:
            if len(parts) == 1:
                return parts[0]
            scorer = FusedScorer(
                tuple(parts), names, (None,) * len(names), weights, offsets, columns=self.columns
            )
            return scorer.laid_out(scorer.check(self.rows[:1], "X"))

        def held_out(place: int, fold: Fold) -> Any:
            scorer = joined([stand_ins[name][place] for name in names])
            return offered(scorer, scorer.check(self.rows[fold.rows], "X"), fold.codes)

        parts = [
            replace(models[name][1](None), columns=self.columns, usual=base.usual) for name in names
        ]
        with names_optional():
            calibration = fit_calibration(
                map(held_out, range(len(self.folds)), self.folds), curve_for=n_classes
            )
            scorer = replace(joined(parts), calibration=calibration, usual=base.usual)
        measures = [showing(models[name][0], part) for name, part in zip(names, parts, strict=True)]
        if not isinstance(scorer, FusedScorer):
            return Choice(showing(measures[0], scorer), _summary(gate))
        fused = FusedCDM(
            [(name, clone(own)) for name, own in zip(names, measures, strict=True)],
            calibrate="curve",
        )
        fused._show(scorer, measures)
        return Choice(fused, _summary(gate))

    def _models(self, gaussian: GaussianCDM, base: GaussianScorer) -> dict[str, tuple[Any, Learn]]:
        """An estimator to show each by, and how to learn it."""
        unnamed, seed = replace(self.columns, names=None), self.seed
        cosine = dense_cosine(self.rows, False, unnamed)

        def on_features(kind: Any) -> Learn:
            return Learner(kind, self.rows, self.sampler, unnamed, seed, self.advance, base)

        mixture = MixtureCDM(
            _MIXTURE_COMPONENTS, shrinkage=gaussian.shrinkage_, calibrate=False, random_state=seed
        )
        models = {
            "gaussian": (
                GaussianCDM(shrinkage=gaussian.shrinkage_),
                lambda out: self._gaussian(base, out),
            ),
            "network": (NetworkCDM(random_state=seed), on_features("network")),
            "cosine": (CosineCDM(centre=False), lambda out: cosine),
            "ranks": (GaussianOnFeatures("ranks"), on_features("ranks")),
            "kernel": (GaussianOnFeatures("kernel", random_state=seed), on_features("kernel")),
            "mixture": (mixture, lambda out: scorer_of(mixture.fit(*self._sample(out)))),
        }
        if (
            self.rows.shape[1] > _MOST_MIXTURE_COLUMNS
            or (np.bincount(self.codes) > 1).sum() < _LEAST_MIXTURE_CLASSES
        ):
            del models["mixture"]
        return {name: models[name] for name in ("gaussian", *CANDIDATES) if name in models}

    def _sample(self, excluded: Indices | None) -> tuple[Array, Indices]:
        if excluded is None:
            return self.rows, self.codes
        chosen, sizes = self.sampler.draw(*_FOLD_SAMPLE, excluded)
        return self.rows[chosen], np.arange(len(sizes)).repeat(sizes)

    def _gaussian(self, base: GaussianScorer, excluded: Indices | None) -> Scorer:
        if excluded is None:
            return base.calibrated(None)
        space, settings = base.space, base.origin.shrinkage
        own = plain_gaussian(
            *self._sample(excluded), settings, bool(space.length_norm), space.model.psi.mean()
        )
        mean = fold_mean(
            own.space.model.mean, space.model.mean, len(excluded) / (self.codes.max() + 1)
        )
        return replace(own, space=replace(own.space, model=replace(own.space.model, mean=mean)))


def _matrix(scorer: Scorer, rows: Array) -> Array:
    items = scorer.encode(rows, FLOAT64)
    return sinks.matrix(scorer.scores(items, items, FLOAT64))


def _summary(gate: Gate) -> str:
    rows = [
        (name, f"{error:.2%}", f"{gate.shares.get(name, 0):.0%}")
        for name, error in gate.alone.items()
    ]
    table = tabulated([("model", "alone", "share"), *rows, ("the blend", f"{gate.error:.2%}", "")])
    return (
        f"Equal error rates on classes held out of {gate.n_classes:,}, and what was kept:\n{table}"
    )
