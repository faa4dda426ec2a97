"""Correcting the score by the pairs whose answers are known."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from cdm._core.forms.levels import TRAITS, VETO
from cdm._graph.regression import Answers
from cdm._graph.scope import drawn
from cdm._measures.records.agreement import Compared
from cdm._measures.records.levels import MISSING, N_LEVELS
from cdm._measures.records.overall import Overall
from cdm._measures.records.survey import Survey
from cdm._util.types import Doubles, Indices, Mask

# How far answers may move a weight, as the deviations of Gaussian priors, in log odds: the
# intercept; a trait or a field's likeness; one level; and a factor on the score or on nats.
_OF_LIFT, _OF_TRAIT, _OF_LEVEL, _OF_GAIN, _OF_NATS = 3.0, 2.0, 0.7, 0.5, 0.2
# The guess without answers is sometimes excellent and sometimes far off. Each of these says how
# many matches' worth of answers it counts for, and scales the deviations. The answers choose,
# and each is a nat less likely than the one before.
_TRUSTS = (100.0, 0.7), (20.0, 1.0), (4.0, 1.5), (1.0, 2.0)
# Labels give so many dependent pairs that they would always choose the loosest, and overfit.
_TRUST_BESIDE_LABELS = ((1.0, 1.0),)
# One row's pairs are far from independent. Together they count as this many matches at most.
_MATCHES_A_ROW = 1.5
# The shares of the labelled matches, and of the verdicts, that are taken to be wrong, so that no
# one of them can pull far. Verdicts are mostly on pairs that are hard for people too.
_WRONG_LABELS, _WRONG_VERDICTS = 0.002, 0.05
# Labels, and above all a list of pairs, leave some duplicates unjoined. Higher, the fit would not
# believe a label that calls two near copies different.
_MISSED = 0.02
_MOST_PAIRS, _GUESSED_PAIRS = 30_000, 2000


def corrected(survey: Survey, pairs: Indices, verdicts: Mask, seed: int) -> Overall:
    """By logistic regression, which starts from the score that needs no answers and stays near.

    The answers are those that follow from the survey's labels, and the verdicts on ``pairs``.
    """
    overall, fields, rng = (
        survey.overall,
        survey.guess.agreement.linked,
        np.random.default_rng(seed),
    )
    by_labels, same, counts = _labelled(survey, rng)
    if not len(same) + len(pairs):
        return overall
    wrong = np.r_[np.where(same, _WRONG_LABELS, _MISSED), np.full(len(pairs), _WRONG_VERDICTS)]
    # A reviewer is shown pairs that the other rows make doubtful. The score need not explain that.
    context = np.r_[np.zeros(len(same)), survey.context_of(pairs)]
    same, counts = np.r_[same, verdicts], np.r_[counts, np.ones(len(pairs))]
    guessed, shares = _guessed(survey, rng)
    compared = Compared.stacked([by_labels, survey.compared(pairs), guessed])
    nats = survey.guess.agreement.nats(compared)
    start, traits = overall.of(compared, nats)

    levels = compared.levels[:, fields, None] == np.arange(MISSING)
    parts = {
        _OF_LIFT: np.ones((len(start), 1)),
        _OF_GAIN: start[:, None] - overall.lift,
        _OF_TRAIT: np.hstack([traits, compared.likeness[:, fields]]),
        _OF_NATS: nats[:, fields],
        _OF_LEVEL: levels.reshape(len(start), -1),
    }
    widths, n = [own.shape[1] for own in parts.values()], len(same)
    design, spreads = np.hstack(list(parts.values())), np.repeat(list(parts), widths)
    counts[start[:n] < -VETO / 2] = 0
    # About the doubtful pairs, so that a change of slope does not also move the cut.
    near = np.r_[counts, shares] * (expit(start) * expit(-start) + 1e-9)
    near[:n] += 0.05 * same * counts
    centre = np.r_[0, (near @ design / near.sum())[1:]]
    design -= centre
    answers = Answers(design[:n], start[:n] + context, same, counts, wrong)
    guesses = Answers(design[n:], start[n:], expit(start[n:]), shares, np.zeros(len(shares)))
    trusts = _TRUSTS if len(pairs) else _TRUST_BESIDE_LABELS
    fits = [answers.fitted(guesses.scaled(count), factor * spreads) for count, factor in trusts]
    solutions, evidence = map(np.array, zip(*fits, strict=True))
    solution = softmax(evidence - np.arange(len(trusts))) @ solutions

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


def _guessed(survey: Survey, rng: np.random.Generator) -> tuple[Compared, Doubles]:
    """A sample of the listed pairs, with weights under which one match is expected among them."""
    likely = expit(survey.log_odds)
    kept, chances = drawn(np.sqrt(likely * (1.02 - likely)), _GUESSED_PAIRS, rng)
    return survey.mixture.listed[kept], 1 / (likely.sum() + 1) / chances


def _labelled(survey: Survey, rng: np.random.Generator) -> tuple[Compared, Doubles, Doubles]:
    """Pairs of labelled rows, mostly hard ones; whether they match; and their weights."""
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
    compared = Compared.stacked([survey.mixture.listed[listed], survey.sampled[sampled]])
    log_odds = survey.overall.of(compared, survey.guess.agreement.nats(compared))[0]
    worth = counts * (np.abs(same - expit(log_odds / 2)) + 0.01) + 0.1 * same
    # A random pair stands for thousands, and by their worth those would leave no room for others.
    worth = np.minimum(worth, worth[: len(listed)].max(initial=1e-9))
    kept, chances = drawn(worth, _MOST_PAIRS, rng)
    return compared[kept], same[kept], counts[kept] / chances
