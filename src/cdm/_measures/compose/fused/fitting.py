"""The parts' weights, from pairs of held-out classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cdm._calibration.fusion import fit_weights
from cdm._calibration.line import fit_line
from cdm._calibration.trials import Trials
from cdm._measures.compose.fused.fields import Fields
from cdm._measures.compose.fused.scorer import FusedScorer
from cdm._util.types import FLOAT64, Doubles, Indices, Mask

_MOST_PAIRS_A_KIND = 8000


def part_scores(scorer: FusedScorer, rows: Fields, pairs: Indices) -> Doubles:
    """``(pairs, parts)``: each part's own score, or NaN where its field is missing."""
    count = len(scorer.parts)
    plain = replace(scorer, weights=np.ones(count), offsets=np.zeros(count), depths=None)
    items = plain.encode(rows, FLOAT64)
    scores = plain.sum_of_parts(items, items, FLOAT64)
    table = np.column_stack([scores.part_at(place, pairs) for place in range(count)])
    return np.where(items["rows"][pairs].all(axis=1), table, np.nan)


def fold_trials(scorer: FusedScorer, rows: Fields, codes: Indices) -> tuple[Doubles, Mask]:
    """The parts' scores of a bounded sample of a fold's pairs, and which are matches."""
    rng, n = np.random.default_rng(0), len(codes)
    first, second = np.nonzero(np.triu(codes[:, None] == codes, 1))
    matches = rng.permutation(np.column_stack([first, second]))[:_MOST_PAIRS_A_KIND]
    others = rng.integers(n, size=(min(_MOST_PAIRS_A_KIND, n * n), 2))
    pairs = np.vstack([matches, others[codes[others[:, 0]] != codes[others[:, 1]]]])
    return part_scores(scorer, rows, pairs), np.arange(len(pairs)) < len(matches)


def weights_of(scores: Doubles, same: Mask, n_classes: int) -> tuple[Doubles, Doubles]:
    """Weights and offsets under which a missing part, by adding nothing, is no evidence."""
    lines = np.zeros((2, scores.shape[1]))
    for place, column in enumerate(scores.T):
        kinds = [column[kind & ~np.isnan(column)] for kind in (same, ~same)]
        if (
            all(map(len, kinds))
            and not (line := fit_line(Trials.of(kinds[0], kinds[1], n_classes))).useless
        ):
            lines[:, place] = line.scale, line.offset
    if not lines[0].any():
        return np.ones(scores.shape[1]), lines[1]
    shares = positive_weights(
        np.nan_to_num(scores * lines[0] + lines[1]), same, None, (0.5, 0.05), 8 * n_classes
    )[0]
    return shares * lines[0], shares * lines[1]


def positive_weights(
    scores: Doubles,
    same: Mask,
    counts: Doubles | None,
    priors: Sequence[float],
    n_independent: float,
    signed: int = 0,
) -> tuple[Doubles, float]:
    """Drop the most negative weight until there is none. The last ``signed`` are exempt."""
    used = np.flatnonzero(np.ptp(scores, axis=0) > 0)
    while True:
        weights = np.zeros(scores.shape[1])
        weights[used], offset = fit_weights(scores[:, used], same, counts, priors, n_independent)
        effects = (weights * scores.std(axis=0))[: scores.shape[1] - signed]
        if effects.min() >= 0:
            return weights, offset
        used = used[used != effects.argmin()]
