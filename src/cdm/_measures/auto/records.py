"""The choice for strings and tables: evidence from the whole record, and from each field."""

from dataclasses import dataclass, replace

import numpy as np

from cdm._base.scorer import Scorer
from cdm._calibration.listed import calibration_of_pairs
from cdm._calibration.roc import ScoreCounts
from cdm._calibration.trials import Trials
from cdm._measures.auto.choice import (
    Choice,
    on_duplicates,
    showing,
    tabulated,
    warn_of_no_duplicates,
)
from cdm._measures.auto.kinds import kind_of, tokens_for
from cdm._measures.compose.fused.estimator import FusedCDM
from cdm._measures.compose.fused.fields import Field, PartColumns, as_table, selected
from cdm._measures.compose.fused.fitting import part_scores, positive_weights
from cdm._measures.compose.fused.scorer import FusedScorer
from cdm._measures.cosine.estimator import CosineCDM
from cdm._measures.cosine.fitting import LOWEST_OF_TEXT, dense_cosine
from cdm._measures.cosine.sparse_scorer import TextScorer, text_rows
from cdm._measures.cosine.survey import MOST_ROWS, Survey, survey
from cdm._measures.cosine.tail import extrapolated
from cdm._measures.cosine.tokens import Tokens
from cdm._measures.cosine.unlabelled import find_duplicates
from cdm._util.columns import Columns
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Indices, Mask, Rows
from cdm._util.validation import check_matrix, holds_vectors, take_rows

WHOLE = "whole record"
# Without labels, the fields learn from the record's guesses and get this share of the say.
_SHARE_OF_FIELDS = 0.5
_LEAST_MATCHES_FOR_FIELDS = 20
# With fewer labelled matches than this, and more rows unlabelled than not, guesses help too.
_ENOUGH_MATCHES = 300


def for_table(
    X: Rows, codes: Indices | None, labelled: Mask, columns: Columns, advance: Advance
) -> Choice:
    """``codes`` gives each unlabelled row a class of its own."""
    table, n_rows = as_table(X, "X"), len(labelled)
    if n_rows > MOST_ROWS:
        # Whole classes, the labelled ones first.
        order = np.random.default_rng(0).permutation(n_rows)
        chosen = np.sort(
            np.lexsort((order if codes is None else order[codes], ~labelled))[:MOST_ROWS]
        )
        table = take_rows(table, chosen)
        labelled = labelled[chosen]
        codes = None if codes is None else codes[chosen]
    scorer, kinds = _parts(table, columns, n_rows, advance)
    rows = scorer.check(table, "X")
    if codes is not None and (labelled.mean() > 0.5 or _count_matches(codes) >= _ENOUGH_MATCHES):
        rows, codes = rows[np.flatnonzero(labelled)], codes[labelled]
        pairs = survey(scorer.parts[0], rows.fields[0].rows, codes)
        scores = part_scores(scorer, rows[pairs.rows], pairs.pairs)
        scorer, note = _supervised(scorer, pairs, scores, codes[pairs.rows])
    else:
        pairs = survey(scorer.parts[0], rows.fields[0].rows, codes)
        scores = part_scores(scorer, rows[pairs.rows], pairs.pairs)
        known = labelled[pairs.rows][pairs.pairs].all(axis=1)
        same = known & np.equal(
            *(0 * pairs.rows if codes is None else codes[pairs.rows])[pairs.pairs.T]
        )
        scorer, share = _unsupervised(scorer, pairs, scores, np.asarray(known), same)
        if not (share or same.any()):
            warn_of_no_duplicates()
        note = on_duplicates(share, n_rows)
        note = note.replace("no labels", "few labels") if known.any() else note
    advance(1)
    measures = [showing(CosineCDM(calibrate=False), part) for part in scorer.parts]
    given = zip(scorer.names, scorer.selections, strict=True)
    fused = FusedCDM([(name, CosineCDM(), own) for name, own in given], calibrate="curve")
    fused._show(scorer, measures)
    return Choice(fused, f"{note}\n{_summary(scorer, kinds)}")


def _count_matches(codes: Indices) -> int:
    sizes = np.bincount(codes)
    return int((sizes * (sizes - 1)).sum() // 2)


def _parts(
    table: Rows, columns: Columns, n_rows: int, advance: Advance
) -> tuple[FusedScorer, dict[str, str]]:
    """The whole record first, then a part for each column that can be compared."""
    kinds: dict[str, str] = {}
    parts: dict[str, tuple[Scorer, PartColumns]] = {}
    anything = Columns("CosineCDM")
    for position in range(table.shape[1]):
        name = columns.names[position] if columns.names else f"column {position}"
        title = name.replace("__", "_") + "'" * (name in (WHOLE, *kinds))
        field = Field.of(table, position).rows
        if holds_vectors(field):
            vectors = check_matrix(field, f"{name!r} of X")
            kinds[title], own = "vectors", Columns("CosineCDM", vectors.shape[1])
            parts[title] = dense_cosine(vectors, True, own), position
            continue
        cells = text_rows(field, f"{name!r} of X")
        kinds[title] = kind = kind_of(name, cells, n_rows)
        if kind not in ("constant", "empty", "identifier"):
            parts[title] = (
                TextScorer.learnt(cells, tokens_for(kind, cells), anything, as_field=True),
                position,
            )
        advance(1)
    if not parts:
        found = ", ".join(f"{name!r} is {kind}" for name, kind in list(kinds.items())[:8])
        raise ValueError(
            f"X has no column to compare: {found}. Pass columns that describe the rows."
        )
    written = tuple(
        own for name, (_, own) in parts.items() if kinds[name] != "vectors" and isinstance(own, int)
    )
    if written:
        whole = TextScorer.learnt(text_rows(selected(table, written), "X"), Tokens(), anything)
        parts = {WHOLE: (whole, written), **parts}
    scorers, selections = zip(*parts.values(), strict=True)
    zeros = np.zeros(len(parts))
    return FusedScorer(
        scorers,
        tuple(parts),
        selections,
        zeros,
        zeros,
        guide=0 if written else None,
        columns=columns,
    ), kinds


@dataclass(frozen=True)
class _Regression:
    weights: Doubles
    offsets: Doubles

    @classmethod
    def fit(cls, scores: Doubles, same: Mask, counts: Doubles, n_matches: float) -> "_Regression":
        """The first part is nearly always present, and takes the intercept."""
        share, n_parts = counts[same].sum() / counts.sum(), scores.shape[1]
        priors = (float(np.clip(share, 1e-6, 0.5)), 0.05)
        features = np.hstack([np.nan_to_num(scores), ~np.isnan(scores[:, 1:])])
        weights, intercept = positive_weights(
            features, same, counts, priors, n_matches, n_parts - 1
        )
        return cls(weights[:n_parts], np.r_[intercept, weights[n_parts:]])

    def __call__(self, scores: Doubles) -> Doubles:
        return np.asarray(np.nansum(scores * self.weights + self.offsets, axis=1))


def _supervised(
    scorer: FusedScorer, pairs: Survey, scores: Doubles, codes: Indices
) -> tuple[FusedScorer, str]:
    """The fields are used as far as they help on classes that the regression has not seen."""
    classes = np.unique(codes, return_inverse=True)[1][pairs.pairs]
    same, n_repeated = classes[:, 0] == classes[:, 1], int((np.bincount(codes) > 1).sum())
    scores[:, 0] = np.nan_to_num(scores[:, 0])
    only_whole = np.where(np.arange(scores.shape[1]) == 0, scores, np.nan)
    plain, full = (
        _Regression.fit(own, same, pairs.counts, n_repeated) for own in (only_whole, scores)
    )
    held, share = plain(scores), 0.0
    if n_repeated >= _LEAST_MATCHES_FOR_FIELDS and scores.shape[1] > 2:
        turn = np.random.default_rng(0).permutation(classes.max() + 1)[classes[:, 0]] % 4
        unseen = np.empty(len(same))
        for fold in range(4):
            rest = turn != fold
            unseen[~rest] = _Regression.fit(
                scores[rest], same[rest], pairs.counts[rest], n_repeated
            )(scores[~rest])
        share = min(
            (0.0, 0.5, 1.0),
            key=lambda own: (
                _cost((1 - own) * held + own * unseen, same, pairs.counts)
                * (1 + own / n_repeated * 5)
            ),
        )
        held = (1 - share) * held + share * unseen
    calibration = calibration_of_pairs(
        Trials.weighted(same, held, pairs.counts, n_repeated), int(classes.max()) + 1
    )
    calibration = extrapolated(calibration, pairs, same, held)
    weights, offsets = (
        (1 - share) * a + share * b
        for a, b in [(plain.weights, full.weights), (plain.offsets, full.offsets)]
    )
    note = f"Learnt from {int(pairs.counts[same].sum()):,} matching pairs."
    if not share and scores.shape[1] > 2:
        note += " On held-out classes the fields added nothing to the whole record."
    return replace(scorer, weights=weights, offsets=offsets, calibration=calibration), note


def _cost(ratios: Doubles, same: Mask, counts: Doubles) -> float:
    """The best cross-entropy at the true share of matches."""
    levels, places = np.unique(ratios.round(1), return_inverse=True)
    of_same, of_others = (
        np.bincount(places, counts * kind).round().astype(np.int64) for kind in (same, ~same)
    )
    return (
        ScoreCounts(levels, of_same, of_others).hull.cross_entropy(
            counts[same].sum() / counts.sum()
        )
        + 0.01
    )


def _unsupervised(
    scorer: FusedScorer, pairs: Survey, scores: Doubles, known: Mask, same: Mask
) -> tuple[FusedScorer, float]:
    found = find_duplicates(pairs, LOWEST_OF_TEXT)
    parts = (scorer.parts[0].calibrated(found.calibration), *scorer.parts[1:])
    weights, offsets = np.eye(len(parts))[0], np.zeros(len(parts))
    chances = np.where(known, same, found.probabilities(pairs.scores))
    n_matches = float(chances @ pairs.counts)
    if n_matches >= _LEAST_MATCHES_FOR_FIELDS and len(parts) > 2:
        # Each likely pair counts as a match and as none, in proportion.
        likely = np.flatnonzero(chances > 0.02)
        fields = np.vstack([scores, scores[likely]])
        fields[:, 0] = 0
        counts = np.r_[(1 - chances) * pairs.counts + 1e-9, (chances * pairs.counts)[likely]]
        model = _Regression.fit(
            fields, np.arange(len(fields)) >= len(scores), counts, n_matches / 4
        )
        weights = (1 - _SHARE_OF_FIELDS) * weights + _SHARE_OF_FIELDS * model.weights
        offsets = _SHARE_OF_FIELDS * model.offsets
    return replace(scorer, parts=parts, weights=weights, offsets=offsets), found.share


def _summary(scorer: FusedScorer, kinds: dict[str, str]) -> str:
    """A weight is given as the nats between no likeness and full agreement on a rare value."""
    scale, spans = scorer.calibration.scales[0, 0] if scorer.calibration else 1, {}
    for name, part, weight in zip(scorer.names, scorer.parts, scorer.weights, strict=True):
        curve = part.calibration and part.calibration.curve
        spans[name] = f"{scale * weight * (np.ptp(curve.values) if curve else 1):.1f}"
    listed = {WHOLE: "text"} | kinds if WHOLE in spans else kinds
    return tabulated(
        [
            ("column", "kind", "weight"),
            *((name, kind, spans.get(name, "ignored")) for name, kind in listed.items()),
        ]
    )
