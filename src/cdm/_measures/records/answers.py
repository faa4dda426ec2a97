"""Correcting the score by the pairs whose answers are known."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from cdm._core.forms.levels import TRAITS, VETO
from cdm._measures.records.agreement import Compared
from cdm._measures.records.levels import MISSING, N_LEVELS
from cdm._measures.records.overall import Overall
from cdm._measures.records.survey import Survey
from cdm._util.types import Doubles, Floats, Indices, Mask

# How far answers may move a weight, as the deviations of Gaussian priors, in log odds: the
# intercept; a trait or a field's likeness; one level; and a factor on the score or on nats.
_OF_LIFT, _OF_TRAIT, _OF_LEVEL, _OF_GAIN, _OF_NATS = 3.0, 2.0, 0.7, 0.5, 0.2
# One row's pairs are far from independent. Together they count as this many matches at most.
_MATCHES_A_ROW = 1.5
# The shares of the labelled matches, and of the verdicts, that are taken to be wrong, so that no
# one of them can pull far. Verdicts are mostly on pairs that are hard for people too.
_WRONG_LABELS, _WRONG_VERDICTS = 0.002, 0.05
_MOST_PAIRS = 30_000


def corrected(survey: Survey, pairs: Indices, verdicts: Mask, seed: int) -> Overall:
    """By logistic regression, which starts from the score that needs no answers and stays near.

    The answers are those that follow from the survey's labels, and the verdicts on ``pairs``.
    """
    overall, fields = survey.overall, survey.guess.agreement.linked
    by_labels, same, counts = _labelled(survey)
    if not len(same) + len(pairs):
        return overall
    compared = Compared.stacked([by_labels, survey.compared(pairs)])
    wrong = np.r_[_WRONG_LABELS * same + 1e-9, np.full(len(pairs), _WRONG_VERDICTS)]
    same, counts = np.r_[same, verdicts], np.r_[counts, np.ones(len(pairs))]
    nats = survey.guess.agreement.nats(compared)
    start, traits = overall.of(compared, nats)
    counts[start < -VETO / 2] = 0
    kept, chances = _telling(start, same, counts, np.random.default_rng(seed))

    levels = compared.levels[kept][:, fields, None] == np.arange(MISSING)
    parts = {
        _OF_LIFT: np.ones((len(kept), 1)),
        _OF_GAIN: start[kept, None] - overall.lift,
        _OF_TRAIT: np.hstack([traits[kept], compared.likeness[kept][:, fields]]),
        _OF_NATS: nats[kept][:, fields],
        _OF_LEVEL: levels.reshape(len(kept), -1),
    }
    widths = [own.shape[1] for own in parts.values()]
    design, weights = np.hstack(list(parts.values())), counts[kept] / chances
    # About the doubtful pairs, so that a change of slope does not also move the cut.
    near = weights * (expit(start[kept]) * expit(-start[kept]) + 0.05 * same[kept] + 1e-9)
    centre = np.r_[0, (near @ design / near.sum())[1:]]
    solution = _regression(
        design - centre,
        same[kept],
        wrong[kept],
        weights,
        start[kept],
        np.repeat(list(parts), widths),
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


def _labelled(survey: Survey) -> tuple[Compared, Doubles, Doubles]:
    """The pairs of labelled rows, whether they match, and their weights."""
    labels, of_others = survey.knowledge.labels, survey.knowledge.answers(survey.sample)
    # Matches that are not listed count for nothing, or one large class would drown the rest.
    listed, sampled = (
        np.flatnonzero(~np.isnan(survey.mixture.answers)),
        np.flatnonzero(of_others == 0),
    )
    same = np.r_[survey.mixture.answers[listed], np.zeros(len(sampled))]
    counts = np.repeat([1.0, survey.sample_weight], [len(listed), len(sampled)])
    # A labelled class comes whole, but of its strangers only those that are labelled too.
    sizes = np.bincount(labels[labels >= 0])
    counts[same == 0] *= len(labels) / max(sizes.sum(), 1)
    counts *= min(_MATCHES_A_ROW * (sizes[sizes > 1].sum() + 1) / (same.sum() + 1), 1)
    return Compared.stacked([survey.mixture.listed[listed], survey.sampled[sampled]]), same, counts


def _telling(
    log_odds: Doubles, same: Doubles, counts: Doubles, rng: np.random.Generator
) -> tuple[Indices, Doubles]:
    """A sample that favours the pairs which are hard, and the chance with which each was drawn."""
    worth = counts * (np.abs(same - expit(log_odds / 2)) + 0.01) + 0.1 * same * (counts > 0)
    chances = np.minimum(_MOST_PAIRS * worth / (worth.sum() + 1e-300), 1)
    kept = np.flatnonzero(rng.random(len(same)) < chances)
    return kept, chances[kept]


def _regression(
    design: Floats,
    same: Doubles,
    wrong: Doubles,
    weights: Doubles,
    start: Doubles,
    spreads: Doubles,
) -> Doubles:
    """Newton's method with a line search, on the likelihood of answers that may be wrong."""
    signs, solution = 2 * same - 1, np.zeros(design.shape[1])

    def cost(own: Doubles) -> float:
        right = expit(signs * (start + design @ own))
        return float(-weights @ np.log(right + wrong) + ((own / spreads) ** 2).sum() / 2)

    lowest = cost(solution)
    for _ in range(30):
        right = expit(signs * (start + design @ solution))
        trusted = weights * right / (right + wrong)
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
