"""The sketches of the entries, list by list in blocks, so that a visit reads one run of memory."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._core.walk.lists import BLOCK
from cdm._core.walk.sketches import sketched, turned
from cdm._engine.bilinear import Term
from cdm._engine.items import Items
from cdm._engine.partitions.centres import Centres, in_blocks
from cdm._engine.threads import threads_for
from cdm._util.progress import Advance
from cdm._util.types import FLOAT32, Array, Floats, Indices

# Fewer bits would save next to nothing beside a slot's 12 other bytes, and estimate worse.
_LEAST_BITS = 64
_CACHE_LINE = 64


def rotation(depth: int) -> Floats:
    """The flips of one that mixes every dimension with every other, twice over."""
    width = max(32 * math.ceil(depth / 32), _LEAST_BITS)
    shape = 2 * math.ceil(math.log2(width)), width // 2
    return np.random.default_rng(0).choice([-(0.5**0.5), 0.5**0.5], shape).astype(FLOAT32)


def sketches_of(
    term: Term, rows: Indices, centres: Centres, flips: Floats, advance: Advance
) -> Items:
    """Of some entries: each one's ``row``, ``list``, ``signs``, ``factors`` and ``bias``."""
    parts, about, biases = [], turned(centres.vectors, flips), term.entry_terms()[0]
    for some in in_blocks(rows):
        lists = centres.nearest(offsets := centres.offsets(term, some))
        signs, factors = sketched(offsets, lists, about, flips, threads_for(64 * offsets.size))
        columns = {"row": some, "list": lists, "signs": signs, "factors": factors}
        parts.append(Items({**columns, "bias": biases[some].astype(FLOAT32)}))
        advance(1)
    return Items.stacked(parts)


@dataclass(frozen=True, eq=False)
class Blocks:
    """A list's last block is filled up with empty slots."""

    flips: Floats
    starts: Indices
    """``(lists + 1,)`` the first block of each."""
    signs: Array
    """``(blocks, bytes, BLOCK)``"""
    factors: Array
    biases: Floats
    rows: Array
    """``(slots,)`` int32, the stored entry in each slot; -1 for an empty one."""

    @classmethod
    def of(cls, sketches: Items, n_lists: int, flips: Floats) -> Self:
        sizes = np.bincount(sketches["list"], minlength=n_lists)
        starts = np.append(0, (-(-sizes // BLOCK)).cumsum())
        # NumPy sorts short integers by radix.
        order = np.argsort(sketches["list"].astype(np.min_scalar_type(n_lists)), kind="stable")
        slots = np.arange(len(order)) + (BLOCK * starts[:-1] - sizes.cumsum() + sizes).repeat(sizes)

        def laid_out(name: str, filler: float, dtype: type) -> Array:
            column = sketches[name]
            out = _aligned((BLOCK * starts[-1], *column.shape[1:]), np.dtype(dtype))
            out[:], out[slots] = filler, column[order]
            return out

        by_slot = laid_out("signs", 0, np.uint8)
        signs = _aligned((starts[-1], by_slot.shape[1], BLOCK), by_slot.dtype)
        _by_slot(signs)[:] = by_slot.reshape(_by_slot(signs).shape)
        factors, biases = laid_out("factors", 0, np.uint32), laid_out("bias", -np.inf, np.float32)
        return cls(flips, starts, signs, factors, biases, laid_out("row", -1, np.int32))

    def sketches(self, new_rows: Indices) -> Items:
        """Those of the stored entries whose new row is not -1. The last of those must be -1."""
        slots = np.flatnonzero((rows := new_rows[self.rows]) >= 0)
        lists = np.arange(len(self.starts) - 1, dtype=np.int32).repeat(BLOCK * np.diff(self.starts))
        signs = _by_slot(self.signs).reshape(len(rows), self.signs.shape[1])
        columns = {"row": rows, "list": lists, "signs": signs, "factors": self.factors}
        return Items({**columns, "bias": self.biases}).take(slots)


def _by_slot(signs: Array) -> Array:
    """A view in the order of the slots, which `kernels.h` gives, with each one's bytes last."""
    return signs.reshape(*signs.shape[:2], BLOCK // 4, 4).transpose(0, 3, 2, 1)


def _aligned(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    """An empty array whose vectors do not straddle cache lines."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)
