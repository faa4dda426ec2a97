"""What can be asked of a matrix of scores. Only `matrix` holds all of it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from cdm._core.forms.form import Form
from cdm._core.loops import TILE_COLUMNS, Scan
from cdm._core.rows import rowwise
from cdm._core.sinks.histogram import Histogram
from cdm._core.sinks.sink import Matrix, Sink
from cdm._core.sinks.softmax import Softmax
from cdm._core.sinks.threshold import Threshold
from cdm._core.sinks.topk import TopK
from cdm._engine.scores import SLAB_WORK, Diagonal, Scores
from cdm._engine.threads import split, threads_for
from cdm._util.memory import exceeds_memory
from cdm._util.progress import Advance, progress, silent
from cdm._util.types import Array, Doubles, Floats, FloatType, Indices
from cdm._util.validation import check_pairs

_SLAB_ROWS_A_THREAD = 4080


def allocate(shape: tuple[int, int], dtype: FloatType) -> Floats:
    """An empty matrix, or an error at once: an optimistic allocator would fail much later."""
    size = shape[0] * shape[1] * dtype.itemsize
    try:
        if not exceeds_memory(size):
            return np.empty(shape, dtype)
    except MemoryError:
        pass
    raise MemoryError(
        f"A {shape[0]:,} x {shape[1]:,} matrix of {dtype} needs {size / 2**30:,.1f} GiB. "
        "Gallery.search, Gallery.above and the pairs= argument need no such matrix."
    )


def matrix(scores: Scores, advance: Advance = silent, out: Floats | None = None) -> Floats:
    if out is None:
        out = allocate(scores.shape, scores.dtype)
    _scan(scores.forms(None), Matrix(out, *split(scores.shape, scores.cost)), None, advance)
    return out


def matrix_or_pairs(
    shape: tuple[int, int], dtype: FloatType, pairs: Any, verbose: bool, make: Callable[[], Scores]
) -> Floats:
    """What a ``pairs`` argument asks for. A matrix that is too large fails before any work."""
    positions = None if pairs is None else check_pairs(pairs, shape)
    out = allocate(shape, dtype) if positions is None else None
    scores, total = make(), shape[0] * shape[1] if positions is None else len(positions)
    with progress(verbose, "scoring", total, "pair") as advance:
        return matrix(scores, advance, out) if positions is None else scores.at(positions, advance)


def top_k(
    scores: Scores, k: int, diagonal: Diagonal | None = None, advance: Advance = silent
) -> tuple[Floats, Indices]:
    """Each query's best scores and their columns, best first and ties to the lower column."""
    if found := scores.best(k, diagonal, advance):
        return found
    plan = (scores.shape, scores.dtype, *split(scores.shape, scores.cost))
    sink = TopK(*plan, k)
    if not _scan_screened(scores.screened(k), sink, diagonal, advance):
        del sink
        sink = TopK(*plan, k)
        _scan(scores.forms(diagonal), sink, diagonal, advance)
    return sink.result()


def above(
    scores: Scores,
    threshold: float,
    most: int,
    diagonal: Diagonal | None = None,
    advance: Advance = silent,
) -> tuple[Indices, Indices, Floats] | None:
    """Rows, columns and scores that reach the threshold, unordered. None if over ``most``."""
    if found := scores.reaching(threshold, most, diagonal, advance):
        return found if len(found[0]) <= most else None
    plan = (scores.shape, scores.dtype, *split(scores.shape, scores.cost))
    sink = Threshold(*plan, threshold, most)
    if not _scan_screened(scores.screened(0), sink, diagonal, advance) and sink.count() <= most:
        sink = Threshold(*plan, threshold, most)
        _scan(scores.forms(diagonal), sink, diagonal, advance)
    return sink.result() if sink.count() <= most else None


def softmax(scores: Scores, advance: Advance = silent) -> tuple[Doubles, Indices, Doubles]:
    """Each query's best score, its column, and the log-sum-exp of all its scores."""
    sink = Softmax(scores.shape, scores.dtype, *split(scores.shape, scores.cost))
    _scan(scores.forms(None), sink, None, advance)
    return sink.result()


def histogram(
    scores: Scores, labels: Array, centre: float, spread: float, symmetric: bool, advance: Advance
) -> tuple[Doubles, Indices, Indices, Indices]:
    """For items against each other: bin middles, same and different counts, nearest neighbours."""
    plan = (scores.shape, scores.dtype, *split(scores.shape, scores.cost))
    sink = Histogram(*plan, labels.astype(np.int32), centre, spread, symmetric)
    diagonal = Diagonal(np.arange(len(labels)), later_only=symmetric)
    _scan(scores.forms(diagonal), sink, diagonal, advance)
    return sink.result()


def to_probability(values: Floats, scale: float, offset: float) -> Floats:
    """The logistic function of ``scale * values + offset``, in place."""
    rowwise.sigmoid(values, scale, offset, threads_for(32 * values.size))
    return values


def _scan_screened(
    form: Form | None, sink: Sink, diagonal: Diagonal | None, advance: Advance
) -> bool:
    """Whether a screen filled the sink."""
    return form is not None and attempt(partial(_scan, [form], sink, diagonal), advance)


def attempt(run: Callable[[Advance], bool], advance: Advance) -> bool:
    """Whether it finished. If it stepped aside, its progress is taken back."""
    steps: list[int] = []

    def count(step: int) -> None:
        steps.append(step)
        advance(step)

    finished = run(count)
    if not finished:
        advance(-sum(steps))
    return finished


def _scan(forms: Iterable[Form], sink: Sink, diagonal: Diagonal | None, advance: Advance) -> bool:
    """Feed the sink in slabs, between which Python sees signals. False if the scan was halted."""
    for form in forms:
        scan = Scan(form, sink, diagonal.own, diagonal.later_only) if diagonal else Scan(form, sink)
        n_scores = sink.threads * SLAB_WORK / max(form.cost, 1)
        least_width = TILE_COLUMNS * sink.parts
        height = min(form.n_rows, _SLAB_ROWS_A_THREAD * sink.threads, int(n_scores / least_width))
        height = max(height, 1)
        width = max(int(n_scores / height) // least_width, 1) * least_width
        bottom, right = form.first_row + form.n_rows, form.first_column + form.n_columns
        for top in range(form.first_row, bottom, height):
            for left in range(form.first_column, right, width):
                if not scan.run(top, top + height, left, left + width):
                    return False
                advance(min(height, bottom - top) * min(width, right - left))
    return True
