"""Correcting the score by the pairs whose answers are known."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from cdm._core.forms.levels import TRAITS, VETO
from cdm._measures.records.agreement import Compared
from cdm._measures.records.levels import MISSING, N_LEVELS
from cdm._measures.records.overall import Overall
from cdm._measures.records.survey import Survey
from cdm._util.types import Doubles, Floats, Indices

# How far answers may move a weight, as the deviations of Gaussian priors, in log odds: the
# intercept; a trait or a field's likeness; one level; and a factor on the score or on nats.
_OF_LIFT, _OF_TRAIT, _OF_LEVEL, _OF_GAIN, _OF_NATS = 3.0, 2.0, 0.7, 0.5, 0.2
# One row's pairs are far from independent. Together they count as this many matches at most.
_MATCHES_A_ROW = 1.5
# The share of the answers that is taken to be wrong, so that no one of them can pull far.
_WRONG = 0.002
_MOST_PAIRS = 30_000


def corrected(survey: Survey, seed: int) -> Overall:
    """By logistic regression, which starts from the score that needs no answers and stays near."""
    overall, knowledge, fields = survey.overall, survey.knowledge, survey.guess.agreement.linked
    known = [np.flatnonzero(~np.isnan(own)) for own in _answers(survey)]
    if not sum(map(len, known)):
        return overall
    listed, sampled = survey.mixture.listed[known[0]], survey.sampled[known[1]]
    same = np.concatenate([own[rows] for own, rows in zip(_answers(survey), known, strict=True)])
    counts = np.repeat([1.0, survey.sample_weight], list(map(len, known)))
    # A labelled class comes whole, but of its strangers only those that are labelled too.
    if labelled := np.count_nonzero(knowledge.labels >= 0):
        counts[same == 0] *= len(knowledge.labels) / labelled
    compared = Compared.stacked([listed, sampled])
    nats = survey.guess.agreement.nats(compared)
    start, traits = overall.of(compared, nats)
    counts[start < -VETO / 2] = 0
    kept, chances = _telling(start, same, counts, np.random.default_rng(seed))
    matched_rows = np.count_nonzero(np.bincount(knowledge.units)[knowledge.units] > 1)
    temper = min(_MATCHES_A_ROW * (matched_rows + 1) / (same @ counts + 1), 1)

    levels = compared.levels[kept][:, fields, None] == np.arange(MISSING)
    parts = {
        _OF_LIFT: np.ones((len(kept), 1)),
        _OF_GAIN: start[kept, None] - overall.lift,
        _OF_TRAIT: np.hstack([traits[kept], compared.likeness[kept][:, fields]]),
        _OF_NATS: nats[kept][:, fields],
        _OF_LEVEL: levels.reshape(len(kept), -1),
    }
    widths = [own.shape[1] for own in parts.values()]
    design, weights = np.hstack(list(parts.values())), temper * counts[kept] / chances
    # About the doubtful pairs, so that a change of slope does not also move the cut.
    near = weights * (expit(start[kept]) * expit(-start[kept]) + 0.05 * same[kept] + 1e-9)
    centre = np.r_[0, (near @ design / near.sum())[1:]]
    solution = _regression(
        design - centre, same[kept], weights, start[kept], np.repeat(list(parts), widths)
    )
    lift, gain, of_traits, of_nats, of_levels = np.split(solution, np.cumsum(widths)[:-1])
    terms = np.zeros_like(overall.terms)
    terms[fields, :MISSING] = of_levels.reshape(len(fields), MISSING)
    terms[fields, N_LEVELS], terms[fields, N_LEVELS + 1] = of_nats, of_traits[len(TRAITS) :]
    return replace(
        overall,
        gain=1 + float(gain[0]),
        lift=overall.lift + float(lift[0] - centre @ solution),
        corrections=of_traits[: len(TRAITS)].copy(),
        terms=terms,
    )


def _answers(survey: Survey) -> tuple[Doubles, Doubles]:
    """Of the listed pairs and of the others. Matches that are not listed count for nothing."""
    others = survey.knowledge.answers(survey.sample)
    return survey.mixture.answers, np.where(others == 1, np.nan, others)


def _telling(
    log_odds: Doubles, same: Doubles, counts: Doubles, rng: np.random.Generator
) -> tuple[Indices, Doubles]:
    """A sample that favours the pairs which are hard, and the chance with which each was drawn."""
    worth = counts * (np.abs(same - expit(log_odds / 2)) + 0.01) + 0.1 * same * (counts > 0)
    chances = np.minimum(_MOST_PAIRS * worth / (worth.sum() + 1e-300), 1)
    kept = np.flatnonzero(rng.random(len(same)) < chances)
    return kept, chances[kept]


def _regression(
    design: Floats, same: Doubles, weights: Doubles, start: Doubles, spreads: Doubles
) -> Doubles:
    """Newton's method with a line search, on the likelihood of answers that may be wrong."""
    signs, solution = 2 * same - 1, np.zeros(design.shape[1])

    def cost(own: Doubles) -> float:
        right = expit(signs * (start + design @ own))
        return float(
            -weights @ np.log(right + _WRONG * same + 1e-9) + ((own / spreads) ** 2).sum() / 2
        )

    lowest = cost(solution)
    for _ in range(30):
        right = expit(signs * (start + design @ solution))
        trusted = weights * right / (right + _WRONG * same + 1e-9)
        slope = design.T @ (trusted * signs * (1 - right)) - solution / spreads**2
        rooted = (
            design.astype(np.float32)
            * np.sqrt(trusted * (right + 0.01) * (1 - right), dtype="f4")[:, None]
        )
        step = np.linalg.solve(rooted.T @ rooted + np.diag(spreads**-2), slope)
        while (after := cost(solution + step)) > lowest and np.abs(step).max() > 1e-6:
            step /= 2
        solution += step
        if lowest - after < 0.01:
            break
        lowest = after
    return solution
