"""What `AutoCDM` chooses for dense rows of which some or all have no label."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from cdm._base.held_out import calibration_on
from cdm._base.measure import scorer_of
from cdm._base.ratio import RatioMeasure
from cdm._base.scorer import Scorer
from cdm._base.suspects import find_suspects
from cdm._base.usual_rows import UsualRows
from cdm._graph.arguments import checked_knowledge, label_codes
from cdm._graph.knowledge import Knowledge
from cdm._graph.neighbourhood import random_pairs
from cdm._measures.auto import numeric
from cdm._measures.auto.choice import Choice
from cdm._measures.auto.directions import discriminating, evened
from cdm._measures.compose.fused.scorer import FusedScorer
from cdm._measures.cosine.guessing import Guess, compared_by, distinct_rows, on_guess
from cdm._util.columns import Columns, names_optional
from cdm._util.labels import match_share
from cdm._util.progress import Advance, progress
from cdm._util.types import Array, Indices, Labels, Rows
from cdm._util.validation import check_count, check_matrix, check_training_shape
from cdm._util.warn import warnings_held

# Times that the classes are guessed again under what was learnt. A third gains next to nothing.
_ROUNDS = 2
# With more rows than this the first guess has to do, since each takes a search.
_MOST_ROWS_TO_REPEAT = 10_000


class SelfTaught(RatioMeasure[Scorer]):
    """Guess the classes from the shape of the rows, and learn a measure from that guess.

    Parameters
    ----------
    start : a frozen measure, optional
        One from another domain, which is blended in.
    seed : int
        Seeds the models that are tried when some rows have a label.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.
    """

    def __init__(self, start: Any = None, *, seed: int = 0, verbose: bool = False) -> None:
        self.start = start
        self.seed = seed
        self.verbose = verbose

    def fit(self, X: Rows, y: Labels = None, *, apart: Labels = None, verdicts: Any = None) -> Self:
        """As `AutoCDM.fit`, for dense rows. A label of -1 or None stands for none."""
        check_training_shape((rows := check_matrix(X, "X")).shape)
        knowledge = checked_knowledge(label_codes(y, len(rows), -1), apart, verdicts, "y")
        self._fit_from(rows, knowledge, Columns.of(self, X, rows.shape))
        return self

    def _fit_from(self, given: Array, knowledge: Knowledge, columns: Columns) -> Choice:
        seed, everyone = check_count(self.seed, "seed", 0), np.arange(len(given))
        suspects = find_suspects(given, everyone, labels=False).report().rows
        kept = distinct_rows(given, knowledge)
        if len(tame := kept[~np.isin(kept, suspects) | np.isin(kept, knowledge.pairs)]):
            kept = tame
        rows, knowledge = given[kept], knowledge.of_rows(kept)
        with progress(self.verbose, "fitting", None, "step") as advance, names_optional():
            scorer, classes = _from_shape(rows, knowledge, columns, advance)
            summary = _summary(classes, knowledge)
            if len(taught := _taught(classes, knowledge)):
                codes = np.unique(classes[taught], return_inverse=True)[1]
                with warnings_held():  # They would name rows by their places here.
                    choice = numeric.with_labels(rows[taught], codes, columns, seed, advance)
                wrong = taught[choice.suspects]
                suspects = np.r_[suspects, kept[wrong[knowledge.labels[wrong] >= 0]]]
                scorer, summary = scorer_of(choice.measure), f"{summary}\n{choice.summary}"
            if self.start is not None:
                scorer = _blended(scorer_of(self.start), scorer, rows, classes, advance)
        self._adopt(scorer)
        self.suspects_ = suspects
        return Choice(self, summary, suspects)


def _from_shape(
    rows: Array, knowledge: Knowledge, columns: Columns, advance: Advance
) -> tuple[Scorer, Indices]:
    """A calibrated cosine, and the classes: only those that are known, if the rows show none."""
    scorer = even = evened(rows, columns)
    guess, classes = Guess.of(even, rows, knowledge, advance), knowledge.units
    if guess and guess.is_evident():
        repeats = len(rows) <= _MOST_ROWS_TO_REPEAT
        for _ in range(_ROUNDS if repeats else 1):
            scorer = discriminating(even, rows, guess.classes)
            guess = (repeats and Guess.of(scorer, rows, knowledge, advance)) or guess
        classes = guess.classes
    calibrated = on_guess(scorer, rows, guess, classes, advance)
    return replace(calibrated, usual=UsualRows.of(rows, classes)), classes


def _taught(classes: Indices, knowledge: Knowledge) -> Indices:
    """The rows for the models that need labels; none unless the labels show a match and a stranger.

    A guessed class with no labelled row is left out if it is small enough to be a mere fragment.
    """
    labels = knowledge.labels[knowledge.labels >= 0]
    if not match_share(labels):
        return labels[:0]
    sizes, named = np.bincount(classes), np.bincount(classes, knowledge.labels >= 0) > 0
    return np.flatnonzero((named | (3 * sizes >= np.median(sizes[named])))[classes])


def _blended(start: Scorer, own: Scorer, rows: Array, classes: Indices, advance: Advance) -> Scorer:
    """In equal parts, calibrated on the classes. With none, only ``start`` knows a match."""
    start, prior = replace(start, columns=own.columns), match_share(classes)
    if prior is None:
        return _at_home(start, own.usual)
    parts = tuple(_at_home(part.calibrated(None), own.usual) for part in (start, own))
    some = rows[:1000]
    spreads = np.array(
        [
            compared_by(part, part.check(some, "X"), advance).raw(random_pairs(len(some))).std()
            for part in parts
        ]
    )
    weights, names = 1 / np.maximum(spreads, 1e-9), ("earlier", "adapted")
    fused = FusedScorer(parts, names, (None, None), weights, np.zeros(2), columns=own.columns)
    fused = fused.laid_out(fused.check(rows[:1], "X"))
    with warnings_held():
        calibration = calibration_on(fused, rows, classes, "curve", False)[0]
    return replace(fused, calibration=calibration, usual=own.usual, prior=prior)


def _at_home(scorer: Scorer, usual: UsualRows | None) -> Scorer:
    """It takes the new rows for usual ones, as do its parts."""
    if isinstance(scorer, FusedScorer):
        scorer = replace(scorer, parts=tuple(_at_home(part, usual) for part in scorer.parts))
    return replace(scorer, usual=usual)


def _summary(classes: Indices, knowledge: Knowledge) -> str:
    sizes = np.bincount(classes)
    if sizes.max() == 1:
        return (
            "The rows show no classes: each may be of its own, or all of one.\n"
            "The measure is a cosine under which only near copies match."
        )
    given = "some labels" if knowledge.labels.max() >= 0 else "no labels"
    return (
        f"With {given}, it learnt from a guess: {np.sum(sizes > 1):,} classes of up to "
        f"{sizes.max():,} rows, and {np.sum(sizes == 1):,} rows alone."
    )
