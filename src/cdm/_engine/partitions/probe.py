"""One batch of queries on its way through the lists."""

import numpy as np

from cdm._core.forms.form import Dense
from cdm._core.loops import TILE_COLUMNS
from cdm._core.rows.visits import visits
from cdm._core.sinks.sink import Sink
from cdm._engine import screening, sieving, sinks
from cdm._engine.bilinear import BilinearScores
from cdm._engine.partitions.lists import Centres, Lists
from cdm._engine.scores import Compiled
from cdm._util.types import FLOAT32, Doubles, Floats, Indices

_FIRST_LISTS = 4
_UNLISTED_A_TASK = 1024


class Probe:
    """It visits each query's best few lists at once, and then as many more as it is told to.

    Scores are given as *heights*: above the last of those first lists, in lengths of the query.
    """

    def __init__(
        self,
        scores: BilinearScores,
        centres: Centres,
        lists: Lists,
        sink: Sink,
        k: int,
        own: Indices | None,
    ) -> None:
        """``scores`` and ``own`` have their columns in the order of ``lists``."""
        term, (n, m) = scores.terms[0], scores.shape
        self._form, self._sink, self._starts = scores.forms_of_terms[0], sink, lists.starts
        # With every dimension, so that no estimate depends on the size of the batch.
        bounds = screening.bounds_of(self._form, term.entries, depth := self._form.depth, 1.0)
        self.sieve = sieving.new_sieve(bounds, sink, k, depth, np.inf, own)
        self.coarse, self._shared, self._lengths = centres.scores(term)
        count = self.coarse.shape[1]
        self._seen = np.zeros((n, count // TILE_COLUMNS), np.uint64)
        self._origins = _kth_best(self.coarse, min(_FIRST_LISTS + 2 * k * count // m, count))
        self.visit(np.zeros(n))
        if len(lefts := np.arange(lists.starts[-1], m, _UNLISTED_A_TASK)):
            rights = np.minimum(lefts + _UNLISTED_A_TASK, m)
            self._run(np.column_stack([0 * lefts, 0 * lefts + n, lefts, rights]), None)
        self.sieve.join_parts()

    def heights(self, scores: Floats) -> Doubles:
        """Of one score with an entry for each query."""
        return np.asarray((scores - self._shared - self._origins) / self._lengths)

    def list_heights(self, lists: Indices) -> Doubles:
        """Of ``(n, c)`` lists."""
        gaps = np.take_along_axis(self.coarse, lists, 1) - self._origins[:, None]
        return np.asarray(gaps / self._lengths[:, None])

    def visit(self, lowest: Doubles) -> None:
        """Every list from this height up."""
        cuts = self._origins + lowest * self._lengths
        self._run(*visits(self.coarse, cuts, self._seen, self._starts))

    def _run(self, tasks: Indices, rows: Indices | None) -> None:
        for some in sieving.slabs(tasks, self._form.cost, self._sink.threads):
            self.sieve.run(some, rows)

    def finish(self) -> None:
        sieving.finished(self.sieve, self._form, self._sink)


def _kth_best(scores: Floats, k: int) -> Doubles:
    if len(scores) < 16:
        return np.partition(scores, -k)[:, -k].astype(np.float64)
    return sinks.top_k(Compiled(Dense(scores), FLOAT32), k)[0][:, -1].astype(np.float64)
