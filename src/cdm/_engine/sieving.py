"""Driving a sieve: over all the entries, or over each pair of a symmetric matrix once."""

import math
from collections.abc import Iterator

import numpy as np

from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.bounds import Bounds
from cdm._core.loops import TILE_COLUMNS
from cdm._core.sieve import Sieve
from cdm._core.sinks.sink import Sink
from cdm._engine.scores import SLAB_WORK
from cdm._util.progress import Advance
from cdm._util.types import Indices

# Each task loads its entries again, so fewer queries waste more.
_TASK_ROWS = 1020
_LEAST_BLOCK = 3 * TILE_COLUMNS
# An estimate's error is about the bound's slack over the root of the dimensions that it spans.
_DEVIATIONS_OF_DOUBT = 3.0
_MOST_NOTED = 2**23


def new_sieve(
    bounds: Bounds, sink: Sink, k: int, spread_over: int, share: float, own: Indices | None
) -> Sieve:
    """``spread_over`` counts the dimensions that make an estimate's error."""
    n_pairs, room = sink.n_rows * sink.n_columns, _MOST_NOTED // (sink.n_rows * sink.parts)
    capacity = int(np.clip(room, 2 * k + 28, 16 * k + 256))
    doubt = min(_DEVIATIONS_OF_DOUBT / math.sqrt(spread_over), 1)
    # Hits come in bursts when a gallery is sorted by class.
    return Sieve(bounds, sink, k, capacity, doubt, share, 4 * capacity + share / 40 * n_pairs, own)


def over_all(sieve: Sieve, form: Bilinear, sink: Sink, advance: Advance) -> bool:
    (n, m), threads = (form.n_rows, form.n_columns), sink.threads
    # A tile of codes costs a quarter of one of floats.
    width = _whole_tiles(4 * threads * SLAB_WORK / (form.cost * n))
    bands = _edges(0, n, 1 if sink.parts > 1 else threads * -(-n // (threads * _TASK_ROWS)), 6)
    for left in range(0, m, width):
        right = min(left + width, m)
        cuts = _edges(left, right, 4 * threads if sink.parts > 1 else 1, TILE_COLUMNS)
        if not sieve.run(np.array([[*band, *cut] for band in bands for cut in cuts], np.int64)):
            return False
        advance(n * (right - left))
    return True


def over_each_pair(sieve: Sieve, form: Bilinear, sink: Sink, advance: Advance) -> bool:
    """The queries are the entries. No two tasks of a round share a block, so none needs a lock."""
    n, team = form.n_rows, 2 * sink.threads
    size = _whole_tiles(max(n / (team * max(-(-n // (team * 2 * _TASK_ROWS)), 4)), _LEAST_BLOCK))
    starts = np.arange(0, n, size)
    blocks = np.column_stack([starts, np.minimum(starts + size, n)])
    rounds = [(np.hstack([blocks, blocks]), False)]
    rounds += [(blocks[pairs].reshape(-1, 4), True) for pairs in _round_robin(len(blocks))]
    for tasks, mirrored in rounds:
        for some in slabs(tasks, form.cost, sink.threads):
            if not sieve.run(some, mirrored):
                return False
            advance((1 + mirrored) * int(_areas(some).sum()))
    return True


def finished(sieve: Sieve, form: Bilinear, sink: Sink) -> bool:
    sieve.join_parts()
    step = max(int(sink.threads * SLAB_WORK / (2000 * form.cost)), 16 * sink.threads)
    return all(sieve.finish(top, top + step) for top in range(0, form.n_rows, step))


def slabs(tasks: Indices, cost: float, threads: int) -> list[Indices]:
    """Runs of tasks that are short enough for Ctrl-C."""
    count = int(_areas(tasks).sum() * cost / (16 * threads * SLAB_WORK)) + 1
    return [tasks] if count == 1 else np.array_split(tasks, min(count, -(-len(tasks) // threads)))


def _areas(tasks: Indices) -> Indices:
    return (tasks[:, 1] - tasks[:, 0]) * (tasks[:, 3] - tasks[:, 2])


def _whole_tiles(columns: float) -> int:
    return max(math.ceil(columns / TILE_COLUMNS), 1) * TILE_COLUMNS


def _edges(start: int, stop: int, count: int, unit: int) -> list[tuple[int, int]]:
    step = unit * -(-(stop - start) // (count * unit))
    return [(first, min(first + step, stop)) for first in range(start, stop, step)]


def _round_robin(count: int) -> Iterator[Indices]:
    """Every pair of players once, in rounds in which none plays twice."""
    circle = count - 1 + count % 2
    gaps = np.arange((circle + 1) // 2)
    for turn in range(circle):
        pairs = np.column_stack([(turn + gaps) % circle, (turn - gaps) % circle])
        pairs[0, 1] = circle
        if len(pairs := pairs[pairs[:, 1] < count]):
            yield pairs
