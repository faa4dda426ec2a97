"""The choice for dense rows: from cosine up through the Gaussian to learnt features."""

from dataclasses import replace
from typing import Any

import numpy as np

from cdm._base.estimator import MeasureEstimator
from cdm._calibration.line import warn_if_useless
from cdm._measures.auto.blend import Blend
from cdm._measures.auto.candidates import Candidates
from cdm._measures.auto.choice import Choice
from cdm._measures.auto.gate import Gate
from cdm._measures.cosine.estimator import CosineCDM
from cdm._measures.gaussian.estimator import GaussianCDM
from cdm._measures.gaussian.fitting import FALLBACK
from cdm._util.columns import Columns
from cdm._util.progress import Advance
from cdm._util.tabulate import tabulated
from cdm._util.types import Array, Indices
from cdm._util.warn import warnings_held

_COLUMNS_OF_AN_EMBEDDING = 64
# Cosine is good enough if it errs less than this on the training rows.
_FEW_ERRORS = 0.02


def _share_a_unit(rows: Array) -> bool:
    variances = rows[:: len(rows) // 10_000 + 1].var(axis=0, dtype=np.float64)
    varying = variances[variances > 1e-24 * rows.mean(axis=0, dtype=np.float64) ** 2]
    return bool(not len(varying) or varying.mean() <= 10 * np.median(varying))


def with_labels(
    rows: Array, codes: Indices, columns: Columns, seed: int, advance: Advance
) -> Choice:
    candidates = Candidates(rows, codes, seed, advance)
    if not candidates.folds:
        return _for_few_classes(candidates, columns)
    gate = Gate(candidates.n_classes)
    for name in candidates.worth_trying:
        gate.offer(name, candidates.tried(name))
    measure: MeasureEstimator[Any]
    if list(gate.shares) == ["gaussian"]:
        warn_if_useless(candidates.tried("gaussian").line)
        measure = _with_columns(candidates.gaussian, columns)
    else:
        shares = {name: round(share, 4) for name, share in gate.shares.items()}
        measure = Blend(shares, seed=seed)._fit_from(candidates, columns)
    return Choice(measure, _summary(gate), candidates.suspects.rows)


def _for_few_classes(candidates: Candidates, columns: Columns) -> Choice:
    """No class can be held out, so nothing shows that a model would serve new ones."""
    rows, sample = candidates.rows, candidates.sampler.samples()[0]
    embedding = rows.shape[1] >= _COLUMNS_OF_AN_EMBEDDING and _share_a_unit(rows)
    cosine = CosineCDM(centre=False, calibrate=False).fit(rows[sample.rows])
    measure: CosineCDM | GaussianCDM
    if embedding or 1 - cosine.score(rows[sample.rows], sample.codes) < _FEW_ERRORS:
        measure, why = CosineCDM(centre=False), "Plain cosine, which assumes nothing"
    else:
        measure = GaussianCDM(shrinkage=FALLBACK, length_norm=False)
        why = "The Gaussian prior, strongly shrunk, since plain cosine confuses these classes"
    with warnings_held():  # The suspects have been reported, and the summary tells the rest.
        measure.fit(candidates.given_rows, candidates.given_codes)
    summary = f"Too few classes to hold some out.\n{why}. It is calibrated on the training rows."
    return Choice(_with_columns(measure, columns), summary, candidates.suspects.rows)


def _with_columns(measure: MeasureEstimator[Any], columns: Columns) -> MeasureEstimator[Any]:
    """It was fitted on the checked rows, which no longer had the names of the user's columns."""
    measure._adopt(replace(measure._fitted_scorer(), columns=columns))
    return measure


def _summary(gate: Gate) -> str:
    rows = [
        (name, f"{error:.2%}", f"{gate.shares.get(name, 0):.0%}")
        for name, error in gate.alone.items()
    ]
    table = tabulated([("model", "alone", "share"), *rows, ("the blend", f"{gate.error:.2%}", "")])
    return (
        f"Equal error rates on classes held out of {gate.n_classes:,}, and what was kept:\n{table}"
    )
