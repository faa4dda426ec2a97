"""What a Gaussian fit needs of a chunk of rows, in a form that merges with other chunks'.

Beside the class statistics there is a bounded sample for the "auto" settings. Classes and rows are
drawn into it by a hash of their own label or values, so the sample is the same however the data
was cut into chunks and in whatever order they were merged.
"""

import zlib
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from cdm._engine.blocks import row_blocks
from cdm._heldout.sampler import positions_in_class
from cdm._measures.gaussian.statistics import ClassStatistics, class_statistics, merge_statistics
from cdm._util.labels import (
    are_minus_one,
    by_first_appearance,
    check_labels,
    class_codes,
    joined_labels,
    unlabelled_rows,
)
from cdm._util.types import Array, Indices, Labels, Mask

MOST_CLASSES = 1000
_MOST_ROWS = 30_000
_MOST_VALUES = 2**24


@dataclass(frozen=True)
class Summary:
    labels: Array
    """``(C,)`` the label of each class of `statistics`."""
    statistics: ClassStatistics
    sample: Array
    """``(s, d)`` rows; none if no setting needs them."""
    sample_codes: Indices
    minus_one: "Summary | None" = None
    """That of the rows labelled -1, kept apart until all labels show whether they are a class."""

    def resolved(self) -> "Summary":
        """With the rows labelled -1 as a class, or without them."""
        if self.minus_one is None:
            return self
        rest = replace(self, minus_one=None)
        if unlabelled_rows(joined_labels(self.labels, self.minus_one.labels)).any():
            return rest
        return merge(rest, self.minus_one)


def summarise_chunk(rows: Array, y: Labels, name: str, *, sampled: bool) -> Summary:
    labels = check_labels(y, len(rows), name)

    def of(chosen: Mask | slice) -> Summary:
        own = rows[chosen]
        return summarise(own, *class_codes(labels[chosen], len(own), name), sampled=sampled)

    if not (marked := are_minus_one(labels)).any():
        return of(slice(None))
    return replace(of(~marked), minus_one=of(marked))


def summarise(
    rows: Array, labels: Array, codes: Indices, *, sampled: bool, kept: Indices | None = None
) -> Summary:
    """Summarise all rows, or those that are ``kept``. Row i has the label ``labels[codes[i]]``."""
    chosen = _sampled_rows(rows, labels, codes) if sampled else np.empty(0, np.int64)
    chosen = chosen if kept is None else chosen[np.isin(chosen, kept)]
    statistics = class_statistics(rows, codes, len(labels), kept)
    return Summary(labels, statistics, np.asarray(rows[chosen]), codes[chosen])


def merge(first: Summary, second: Summary) -> Summary:
    labels, codes = by_first_appearance(joined_labels(first.labels, second.labels))
    renamed = codes[len(first.labels) :]
    sizes, means = np.zeros(len(labels), np.int64), np.zeros((len(labels), second.sample.shape[1]))
    sizes[renamed], means[renamed] = second.statistics.sizes, second.statistics.means
    statistics = merge_statistics(
        first.statistics, replace(second.statistics, sizes=sizes, means=means)
    )
    sample = np.concatenate([first.sample, second.sample])
    sample_codes = np.concatenate([first.sample_codes, renamed[second.sample_codes]])
    chosen = _sampled_rows(sample, labels, sample_codes)
    apart = [own.minus_one for own in (first, second) if own.minus_one]
    minus_one = reduce(merge, apart) if apart else None
    return Summary(labels, statistics, sample[chosen], sample_codes[chosen], minus_one)


def pushed(stack: tuple[Summary, ...], summary: Summary) -> tuple[Summary, ...]:
    """Add to summaries of falling size, merging like with like.

    Merging every chunk into one running total would cost all the classes so far each time.
    """
    while stack and len(stack[-1].labels) <= 2 * len(summary.labels):
        stack, summary = stack[:-1], merge(stack[-1], summary)
    return (*stack, summary)


def sample_budget(n_columns: int) -> int:
    return min(_MOST_ROWS, max(_MOST_VALUES // n_columns, 400))


def _sampled_rows(rows: Array, labels: Array, codes: Indices) -> Indices:
    budget = sample_budget(rows.shape[1])
    present = np.unique(codes)
    drawn = present[np.argsort(_label_hashes(labels[present]), kind="stable")]
    drawn = drawn[: min(MOST_CLASSES, budget // 4)]
    eligible = np.flatnonzero(np.isin(codes, drawn))
    if not len(eligible):
        return eligible
    blocks = row_blocks(len(eligible), rows.shape[1])
    hashes = np.concatenate([_row_hashes(rows[eligible[block]]) for block in blocks])
    shuffled = eligible[np.argsort(hashes, kind="stable")]
    # The quota only falls as classes arrive, so no row that was dropped is wanted later.
    return np.sort(shuffled[positions_in_class(codes[shuffled]) < budget // len(drawn)])


def _label_hashes(labels: Array) -> Array:
    checksums = [zlib.crc32(repr(label).encode(errors="replace")) for label in labels.tolist()]
    return _scrambled(np.array(checksums, np.uint64))


def _row_hashes(rows: Array) -> Array:
    bits = np.ascontiguousarray(rows, np.float64).view(np.uint64)
    odd = _scrambled(np.arange(1, rows.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    # Whole numbers and float32 values leave the low bits empty.
    return _scrambled((bits ^ (bits >> np.uint64(32))) @ odd)


def _scrambled(values: Array) -> Array:
    for _ in range(2):
        values = (values ^ (values >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    return values
