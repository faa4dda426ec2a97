"""Error rates and costs of verification trials.

A trial is a pair of items with a label, `same`, and a score. `eer`, `min_cllr`, `min_dcf` and
`threshold` use only the order of the scores. The others read them as natural-log likelihood ratios,
so they also judge calibration. No result depends on the share of same-class trials in the list.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cdm._calibration.roc import Costs, ScoreCounts, check_trials
from cdm._util.diarisation import turns_by_recording, wrong_and_spoken
from cdm._util.types import Mask
from cdm._util.validation import check_fraction, check_number

__all__ = [
    "bayes_threshold",
    "cllr",
    "cross_entropy",
    "dcf",
    "der",
    "eer",
    "elub",
    "min_cllr",
    "min_dcf",
    "threshold",
]


def eer(same: ArrayLike, scores: ArrayLike) -> float:
    """Equal error rate: where misses and false alarms are equally likely on the ROC convex hull.

    Parameters
    ----------
    same : array-like of shape (n_trials,)
        True or 1 where a trial compares items of one class, else False or 0. Both must occur.
    scores : array-like of shape (n_trials,)
        Higher is more alike; only the order matters. Infinities are allowed, NaN is not.

    Returns
    -------
    float
        A fraction from 0 to 0.5. Scores that are all tied, or in reverse order, give 0.5.

    Examples
    --------
    >>> from cdm import metrics
    >>> metrics.eer([0, 1, 0, 1], [-2.0, -1.0, 1.0, 2.0])
    0.25
    """
    return ScoreCounts.from_similarities(same, scores).eer()


def cllr(same: ArrayLike, scores: ArrayLike) -> float:
    """Log-likelihood-ratio cost: the log loss in bits, with both kinds of trial weighted equally.

    Parameters
    ----------
    same : array-like of shape (n_trials,)
        True or 1 where a trial compares items of one class, else False or 0. Both must occur.
    scores : array-like of shape (n_trials,)
        Natural-log likelihood ratios. Infinities are allowed, NaN is not.

    Returns
    -------
    float
        0 is perfect, and 1 is the cost of always scoring 0, "don't know". There is no upper
        bound: one infinite score of the wrong sign makes the cost infinite.

    Examples
    --------
    >>> from cdm import metrics
    >>> round(metrics.cllr([0, 1, 0, 1], [-2.0, -1.0, 1.0, 2.0]), 3)
    1.039
    """
    return ScoreCounts.from_log_ratios(same, scores).cllr()


def min_cllr(same: ArrayLike, scores: ArrayLike) -> float:
    """The lowest `cllr` that any non-decreasing map of the scores reaches on these trials.

    Parameters
    ----------
    same : array-like of shape (n_trials,)
        True or 1 where a trial compares items of one class, else False or 0. Both must occur.
    scores : array-like of shape (n_trials,)
        Higher is more alike; only the order matters. Infinities are allowed, NaN is not.

    Returns
    -------
    float
        Bits, from 0 to 1. The gap up to `cllr` is what poor calibration costs.

    Examples
    --------
    >>> from cdm import metrics
    >>> round(metrics.min_cllr([0, 1, 0, 1], [-2.0, -1.0, 1.0, 2.0]), 3)
    0.5
    """
    return ScoreCounts.from_similarities(same, scores).min_cllr()


def dcf(
    same: ArrayLike,
    scores: ArrayLike,
    *,
    prior: float = 0.01,
    cost_miss: float = 1,
    cost_false_alarm: float = 1,
) -> float:
    """Normalised detection cost of accepting the scores at or above `bayes_threshold`.

    The cost, ``prior * cost_miss * P(miss) + (1 - prior) * cost_false_alarm * P(false alarm)``, is
    divided by that of the better fixed answer,
    ``min(prior * cost_miss, (1 - prior) * cost_false_alarm)``.

    Parameters
    ----------
    same : array-like of shape (n_trials,)
        True or 1 where a trial compares items of one class, else False or 0. Both must occur.
    scores : array-like of shape (n_trials,)
        Natural-log likelihood ratios. Infinities are allowed, NaN is not.
    prior : float, default=0.01
        The probability of a same-class trial in the application, strictly between 0 and 1.
    cost_miss, cost_false_alarm : float, default=1
        The positive costs of rejecting a same-class trial and of accepting a different-class one.

    Returns
    -------
    float
        0 is perfect. Above 1, ignoring the scores would have cost less.

    Examples
    --------
    >>> from cdm import metrics
    >>> round(metrics.dcf([0, 1, 0, 1], [-2.0, -1.0, 1.0, 2.0], prior=0.5), 3)
    1.0
    """
    costs = Costs(prior, cost_miss, cost_false_alarm)
    return ScoreCounts.from_log_ratios(same, scores).dcf(costs)


def min_dcf(
    same: ArrayLike,
    scores: ArrayLike,
    *,
    prior: float = 0.01,
    cost_miss: float = 1,
    cost_false_alarm: float = 1,
) -> float:
    """Normalised detection cost, as in `dcf`, at the best threshold for these trials.

    Parameters
    ----------
    same : array-like of shape (n_trials,)
        True or 1 where a trial compares items of one class, else False or 0. Both must occur.
    scores : array-like of shape (n_trials,)
        Higher is more alike; only the order matters. Infinities are allowed, NaN is not.
    prior : float, default=0.01
        The probability of a same-class trial in the application, strictly between 0 and 1.
    cost_miss, cost_false_alarm : float, default=1
        The positive costs of rejecting a same-class trial and of accepting a different-class one.

    Returns
    -------
    float
        From 0 to 1, where 1 means that no threshold beats a fixed answer.

    Examples
    --------
    >>> from cdm import metrics
    >>> round(metrics.min_dcf([0, 1, 0, 1], [-2.0, -1.0, 1.0, 2.0], prior=0.5), 3)
    0.5
    """
    costs = Costs(prior, cost_miss, cost_false_alarm)
    return ScoreCounts.from_similarities(same, scores).min_dcf(costs)


def bayes_threshold(
    *, prior: float = 0.01, cost_miss: float = 1, cost_false_alarm: float = 1
) -> float:
    """The calibrated score from which answering "same" has the lower expected cost.

    Parameters
    ----------
    prior : float, default=0.01
        The probability of a same-class trial in the application, strictly between 0 and 1.
    cost_miss, cost_false_alarm : float, default=1
        The positive costs of rejecting a same-class trial and of accepting a different-class one.

    Returns
    -------
    float
        ``log((1 - prior) * cost_false_alarm / (prior * cost_miss))``.

    Examples
    --------
    >>> from cdm import metrics
    >>> round(metrics.bayes_threshold(prior=0.01), 3)
    4.595
    """
    return Costs(prior, cost_miss, cost_false_alarm).threshold


def threshold(
    same: ArrayLike,
    scores: ArrayLike,
    *,
    false_alarm: float | None = None,
    miss: float | None = None,
) -> float:
    """The score from which to accept, so that one error rate is met on these trials.

    Parameters
    ----------
    same : array-like of shape (n_trials,)
        True or 1 where a trial compares items of one class, else False or 0. Both must occur.
    scores : array-like of shape (n_trials,)
        Higher is more alike. Infinities are allowed, NaN is not.
    false_alarm, miss : float, optional
        The highest rate allowed of one kind of error; the other is then as low as it can be.
        With neither, the two rates are as near equal as they get. A rate of 1 in n takes at least
        n trials of its kind, or it is an error. 0 asks only for no such error on these trials.

    Returns
    -------
    float
        Accept a trial if ``score >= threshold``.

    Examples
    --------
    >>> from cdm import metrics
    >>> metrics.threshold([0, 1, 0, 1], [-2.0, -1.0, 1.0, 2.0], false_alarm=0)
    2.0
    """
    if false_alarm is not None and miss is not None:
        raise ValueError("One threshold cannot set both rates. Pass false_alarm or miss, not both.")
    is_same, values = check_trials(same, scores)
    counts = ScoreCounts.from_similarities(is_same, values)
    misses, false_alarms = counts.error_rates()
    if false_alarm is not None:
        place = int((false_alarms > _shown_by(false_alarm, "false_alarm", ~is_same)).sum())
    elif miss is not None:
        place = int((misses <= _shown_by(miss, "miss", is_same)).sum()) - 1
    else:
        place = int(np.abs(misses - false_alarms).argmin())
    if place < len(counts.scores):
        return float(counts.scores[place])
    return float(np.nextafter(values.max(), values.dtype.type(np.inf)))


def _shown_by(rate: float, name: str, of_its_kind: Mask) -> float:
    """The rate, if there are trials enough to show it."""
    rate, count = check_fraction(rate, name), int(of_its_kind.sum())
    if rate and count * rate < 1 - 1e-9:
        kind = "same" if name == "miss" else "different"
        raise ValueError(
            f"{name}={rate:g} takes at least {np.ceil(1 / rate - 1e-6):,.0f} {kind}-class trials, "
            f"and there are {count:,}. A threshold beyond them all would still err about once in "
            f"{count + 1:,}. Add trials, or ask for a higher rate."
        )
    return rate


def cross_entropy(same: ArrayLike, scores: ArrayLike, *, prior: float) -> float:
    """The log loss of the probabilities at a prior, over that of answering with the prior itself.

    At a prior of 0.5 it is `cllr`. At a small one it judges the highest scores, which `cllr`
    hardly sees.

    Parameters
    ----------
    same : array-like of shape (n_trials,)
        True or 1 where a trial compares items of one class, else False or 0. Both must occur.
    scores : array-like of shape (n_trials,)
        Natural-log likelihood ratios. Infinities are allowed, NaN is not.
    prior : float
        The probability of a same-class trial in the application, strictly between 0 and 1.

    Returns
    -------
    float
        0 is perfect. Above 1, ignoring the scores would have cost less.

    Examples
    --------
    >>> from cdm import metrics
    >>> round(metrics.cross_entropy([0, 1, 0, 1], [-2.0, -1.0, 1.0, 2.0], prior=0.01), 3)
    0.99
    """
    return ScoreCounts.from_log_ratios(same, scores).cross_entropy(prior)


def elub(same: ArrayLike, scores: ArrayLike) -> tuple[float, float]:
    """The empirical lower and upper bound: the most extreme log ratios that these trials support.

    Beyond them, one more misleading trial would make the scores worse than none (Vergeer et al.
    2016). Forensic reports clip their ratios to these bounds.

    Parameters
    ----------
    same : array-like of shape (n_trials,)
        True or 1 where a trial compares items of one class, else False or 0. Both must occur.
    scores : array-like of shape (n_trials,)
        Natural-log likelihood ratios. Infinities are allowed, NaN is not.

    Returns
    -------
    lower, upper : float
        Natural logs, to within 0.001. The first is at most 0 and the second at least 0.

    Examples
    --------
    >>> from cdm import metrics
    >>> np.round(metrics.elub([0] * 99 + [1] * 9, [-20] * 99 + [20] * 9), 1)
    array([-2.3,  4.5])
    """
    return ScoreCounts.from_log_ratios(same, scores).elub()


def der(reference: Any, found: Any, *, collar: float = 0.0, skip_overlap: bool = False) -> float:
    """Diarisation error rate: the share of speech that is missed, invented or misattributed.

    The speakers of each recording are paired so as to agree most, whatever they are called.

    Parameters
    ----------
    reference, found : tuple of Segments and array-like
        Turns and their speakers, as `cdm.kaldi.read_rttm` returns them. To score windows that
        overlap, write them with `cdm.kaldi.write_rttm` first, which makes turns of them.
    collar : float
        Seconds on each side of every boundary of the reference that are not scored. The usual 0.25
        is pyannote's ``collar=0.5``.
    skip_overlap : bool
        Do not score the times at which the reference has several speakers.

    Examples
    --------
    >>> from cdm import kaldi, metrics
    >>> times = np.array([0.0, 6.0]), np.array([6.0, 8.0])
    >>> turns = kaldi.Segments(("a", "b"), np.array(["call", "call"]), *times)
    >>> metrics.der((turns, ["ann", "bo"]), (turns, [0, 0]))
    0.25
    """
    if not 0 <= check_number(collar, "collar") < np.inf:
        raise ValueError(f"collar must be a number of seconds from 0, not {collar}.")
    true, guessed = turns_by_recording(reference, "reference"), turns_by_recording(found, "found")
    if unknown := sorted(guessed.keys() - true.keys()):
        raise ValueError(
            f"found has the recording {unknown[0]!r}, which reference lacks; it has "
            f"{sorted(true)[:5]}. Give both the same names, or leave that recording out."
        )
    silence = np.empty((0, 2)), np.empty(0)
    times = (
        wrong_and_spoken(own, guessed.get(name, silence), collar, not skip_overlap)
        for name, own in true.items()
    )
    wrong, spoken = np.sum([(0, 0), *times], axis=0)
    if not spoken:
        raise ValueError("reference has no speech to score. Pass some turns, or a smaller collar.")
    return float(wrong / spoken)
