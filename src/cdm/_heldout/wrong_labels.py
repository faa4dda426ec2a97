"""Rows that are no more like their own class than like another.

Each row is scored against a few of its classmates, and against as many rows of another class. A
line fitted to those two kinds of trial tells what share of the rows are strangers, and which.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cdm._calibration.line import fit_line
from cdm._calibration.trials import Trials
from cdm._heldout.sampler import Sampler, positions_in_class
from cdm._util.types import Doubles, Floats, Indices

# Given some rows, a function that scores pairs of positions among them.
Comparer: TypeAlias = Callable[[Indices], Callable[[Indices], Floats]]

_MATES, _MATES_ON_APPEAL = 8, 64
_ROWS_AT_ONCE = 4096
_LEAST_ROWS = 30
_MOST_ROUNDS = 3
# Real classes have odd members. The share must exceed this, and more where the scores are weak.
_LEAST_SHARE, _PER_SQUARED_ERROR = 0.007, 4
# Among few classes, one with an odd corner makes a share as large as the error rate, or a little
# larger. Among more than this many, such corners even out. A higher count would miss wrong labels
# where there are few classes, and a lower one would leave out rows of clean data.
_CLASSES_TO_EVEN_OUT, _MOST_PER_ERROR = 20, 1.5
# Beyond this share the labels say too little to be judged by.
_MOST_SHARE = 0.35
# Even alone, a row is suspect with a log ratio below this, if it scores as strangers often do.
_SURE, _STRANGERS_ABOVE = -20.0, 0.15
# Scores with more errors than this show only a share that is well above their error rate.
_WEAK = 0.1
# A wrong label leaves the row at home in another class. One in a heavy tail is at home nowhere.
# At home is with more support than this share of the rows have in their own class.
_ROWS_TRACED, _SHARE_AT_HOME, _SUPPORT_AT_HOME = 48, 0.3, 0.25
# A row that is at home nowhere must be this many times as unlikely as the next, or as `_SURE`.
# Even so it is suspect only under scores that err less than this: in others, such rows are common.
_GAP, _SHARP = 4, 0.01
# In a class of this size, a majority of suspects only shows that the class is wide.
_ROWS_FOR_A_MAJORITY = 5


@dataclass(frozen=True)
class _Verdict:
    cut: float
    """A row is suspect if it scores lower than this against its class..."""
    typical: float
    """...unless it scores this against some more of its classmates."""


def wrongly_labelled(
    learn: Callable[[Indices], Comparer], codes: Indices, sampler: Sampler, excluded: Indices
) -> Indices:
    """The suspect rows, the most suspect first. ``learn`` gets a sample of the trusted rows."""
    sample, order = (rows[~np.isin(rows, excluded)] for rows in (sample_of(sampler), sampler.order))
    suspects = np.empty(0, np.int64)
    for _ in range(_MOST_ROUNDS):
        compare = learn(sample[~np.isin(sample, suspects)])
        if not (verdict := _verdict(compare(sample), codes[sample], codes.max() + 1)):
            return np.empty(0, np.int64)
        earlier, suspects = suspects, _suspects(compare, sample, codes, verdict)
        if len(np.setxor1d(earlier, suspects)) <= len(suspects) // 10:
            break
    assert verdict
    return suspects if len(sample) == len(order) else _suspects(compare, order, codes, verdict)


def sample_of(sampler: Sampler) -> Indices:
    return sampler.draw(_ROWS_AT_ONCE // 4, _ROWS_AT_ONCE)[0]


def _runs(codes: Indices) -> tuple[Indices, Indices, Indices]:
    """For rows that come class by class: each one's class from 0, and their starts and sizes."""
    starts = np.flatnonzero(positions_in_class(codes) == 0)
    sizes = np.diff(starts, append=len(codes))
    return np.arange(len(starts)).repeat(sizes), starts, sizes


def _support(
    score: Callable[[Indices], Floats], codes: Indices, rows: Indices, hosts: Indices, most: int
) -> Doubles:
    """Each row's best score in its host class; of many, the second best, as one may be luck."""
    own, starts, sizes = _runs(codes)
    counts = np.minimum(sizes[own[rows]] - 1, most)
    which, turn = np.nonzero(np.arange(most) < counts[:, None])
    places = (rows - starts[own[rows]])[which] + turn + 1
    others = starts[hosts[which]] + places % sizes[hosts[which]]
    table = np.full((len(rows), most), -np.inf)
    table[which, turn] = np.nan_to_num(score(np.column_stack([rows[which], others])))
    table.sort()
    return np.where(counts > 4, table[:, -2], table[:, -1])


def _verdict(score: Callable[[Indices], Floats], codes: Indices, n_classes: int) -> _Verdict | None:
    """None if the rows seem clean. They are a sample from this many classes."""
    own, _, sizes = _runs(codes)
    rows = np.flatnonzero(sizes[own] > 1)
    if len(rows) < _LEAST_ROWS or len(sizes) < 2:
        return None
    elsewhere = (own[rows] + np.random.default_rng(0).integers(1, len(sizes), len(rows))) % len(
        sizes
    )
    home, away = (_support(score, codes, rows, hosts, _MATES) for hosts in (own[rows], elsewhere))
    line = fit_line(trials := Trials.of(home, away, len(rows)))
    error = trials.equal_error(line.wrong)[0]
    if line.useless or line.wrong > _MOST_SHARE or error > max(_WEAK, line.wrong / 2):
        return None
    shares = line.wrong + (1 - line.wrong) * np.array([0.1, _SUPPORT_AT_HOME])
    typical, homely = trials.same.hardest(shares)

    def at_home_elsewhere(cut: float) -> bool:
        traced, hosts = rows[home < cut], np.arange(len(sizes))
        traced = traced[:: len(traced) // _ROWS_TRACED + 1]
        visits = traced.repeat(len(hosts)), np.tile(hosts, len(traced))
        support = _support(score, codes, *visits, _MATES).reshape(len(traced), len(hosts))
        found = (support >= homely).any(axis=1).sum()
        return bool(found >= _SHARE_AT_HOME * len(traced) * len(sizes) / n_classes - 0.25)

    likelier_wrong = (np.log(line.wrong) - line.offset) / line.scale
    if 5 * error < line.wrong:  # The line is cautious where the two kinds hardly overlap.
        likelier_wrong = max(likelier_wrong, float(trials.different.hardest(max(error, 0.01))))
    sure = min(
        (_SURE - line.offset) / line.scale, float(trials.different.hardest(_STRANGERS_ABOVE))
    )
    of_clean_data = max(
        _LEAST_SHARE + _PER_SQUARED_ERROR * error**2,
        error * min(_CLASSES_TO_EVEN_OUT / n_classes, _MOST_PER_ERROR),
    )
    widespread = line.wrong - 2 * np.sqrt(line.wrong / len(rows)) > of_clean_data
    for cut in [likelier_wrong, sure] if widespread else [sure]:
        if home.min() < cut and at_home_elsewhere(cut):
            return _Verdict(cut, typical)
    if error > _SHARP:
        return None
    lowest = np.sort(home)
    ratios = line.scale * lowest + line.offset
    gaps = np.flatnonzero(
        (lowest[:-1] < sure) & (ratios[:-1] < _GAP * np.maximum(ratios[1:], _SURE))
    )
    return _Verdict(min(lowest[gaps[-1] :][:2].mean(), sure), typical) if len(gaps) else None


def _suspects(compare: Comparer, order: Indices, codes: Indices, verdict: _Verdict) -> Indices:
    found, supports = [], []
    for block in np.array_split(order, -(-len(order) // _ROWS_AT_ONCE)):
        score, (own, _, sizes) = compare(block), _runs(codes[block])
        rows = np.flatnonzero(sizes[own] > 1)
        support = _support(score, codes[block], rows, own[rows], _MATES)
        rows, support = rows[support < verdict.cut], support[support < verdict.cut]
        # A broad class has several modes, and a few classmates may all be of the others.
        stands = _support(score, codes[block], rows, own[rows], _MATES_ON_APPEAL) < verdict.typical
        majority = 2 * np.bincount(own[rows], minlength=len(sizes)) > sizes
        stands &= ~(majority & (sizes >= _ROWS_FOR_A_MAJORITY))[own[rows]]
        found.append(block[rows[stands]])
        supports.append(support[stands])
    return np.concatenate(found)[np.argsort(np.concatenate(supports), kind="stable")]
