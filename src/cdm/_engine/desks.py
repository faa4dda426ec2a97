"""Setting up a desk of the core from the scores that a batch would get."""

from dataclasses import dataclass, replace

import numpy as np

from cdm._core.desk.desk import Desk, Station
from cdm._core.desk.intake import FEW, Intake
from cdm._core.walk.finalists import Finalists
from cdm._core.walk.walker import Walker
from cdm._engine.bilinear import LARGEST_SCREENED, BilinearScores
from cdm._engine.items import Items
from cdm._engine.partitions.lists import Lists
from cdm._engine.scores import Compiled, Scores
from cdm._util.types import FLOAT32, FLOAT64


@dataclass(frozen=True)
class _Stations:
    scores: Scores
    plain: BilinearScores
    lists: Lists | None

    def __call__(self, wide: bool) -> Station:
        term, dtype = self.plain.terms[0], FLOAT64 if wide else FLOAT32
        queries, biases = (
            np.zeros((FEW, term.depth), dtype),
            np.zeros((FEW, term.row_bias.shape[1])),
        )
        term = replace(term, queries=queries, row_bias=biases, query_weights=None)
        if not len(term.entries):
            entries = Items({"vector": np.zeros_like(queries), "bias": np.zeros(FEW)})
            term = replace(term, entries=entries)
        form = term.form(dtype)
        outer = next(self.scores.around(Compiled(form, self.scores.dtype)).forms(None))
        if not self.plain.terms[0].can_be_screened():
            return Station(form, outer)
        finalists = Finalists(form, term.entries["codes"], term.entries["step"], self.scores.dtype)
        walker = Walker(finalists, self.lists.compiled(term)) if self.lists else None
        return Station(form, outer, finalists, walker)


def new_desk(
    intake: Intake, scores: Scores, plain: BilinearScores, lists: Lists | None = None
) -> Desk:
    """``scores`` are of `FEW` unmarked queries, or of none against no entries.

    With no entries, each call brings its own. ``plain`` is what lies beneath the scores.
    """
    term, count = plain.terms[0], plain.terms[0].row_bias.shape[1]
    weights = np.ones(term.depth) if term.query_weights is None else term.query_weights
    maps = np.tile([1.0, 1.0, 0.0], (count, 1)) if term.maps is None else term.maps
    magnitudes = *term.float32_magnitudes(plain.tolerance), LARGEST_SCREENED
    stations = _Stations(scores, plain, lists)
    return Desk(intake, stations, plain.shape[1], weights, maps, term.extremes(), magnitudes)
