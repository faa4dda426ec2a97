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
    term: Term, rows: Indices, lists: Array, centres: Centres, flips: Floats, advance: Advance
) -> Items:
    """Of some entries: each one's ``row``, ``list``, ``signs``, ``factors`` and ``bias``."""
    parts, about, biases = [], turned(centres.vectors, flips), term.entry_terms()[0]
    for some, own in zip(in_blocks(rows), in_blocks(lists), strict=True):
        offsets = centres.offsets(term, some)
        signs, factors = sketched(offsets, own, about, flips, threads_for(64 * offsets.size))
        columns = {"row": some, "list": own, "signs": signs, "factors": factors}
        parts.append(Items({**columns, "bias": biases[some].astype(FLOAT32)}))
        advance(1)
    return Items.stacked(parts)


@dataclass(frozen=True, eq=False)
class Blocks:
    """A list's last block is filled up with empty slots."""

    flips: Floats
    starts: Indices
    """``(lists + 1,)`` the first block of each."""
    sketches: Array
    """``(blocks, bytes + 8, BLOCK)`` uint8, as ``kernels.h`` lays them out."""
    rows: Array
    """``(slots,)`` int32, the stored entry in each slot; -1 for an empty one."""

    @classmethod
    def of(cls, sketches: Items, n_lists: int, flips: Floats) -> Self:
        sizes = np.bincount(sketches["list"], minlength=n_lists)
        starts = np.append([0], (-(-sizes // BLOCK)).cumsum())
        # NumPy sorts short integers by radix.
        order = np.argsort(sketches["list"].astype(np.min_scalar_type(n_lists)), kind="stable")
        slots = np.arange(len(order)) + (BLOCK * starts[:-1] - sizes.cumsum() + sizes).repeat(sizes)

        def laid_out(name: str, filler: float, dtype: type) -> Array:
            column = sketches[name]
            out = np.full((BLOCK * starts[-1], *column.shape[1:]), filler, dtype)
            out[slots] = column[order]
            return out

        blocks = _aligned((starts[-1], flips.shape[1] // 4 + 8, BLOCK))
        signs, factors, biases = _parts(blocks)
        signs[:] = laid_out("signs", 0, np.uint8).reshape(signs.shape)
        factors[:] = laid_out("factors", 0, np.uint32).reshape(factors.shape)
        biases[:] = laid_out("bias", -np.inf, np.float32).reshape(biases.shape)
        return cls(flips, starts, blocks, laid_out("row", -1, np.int32))

    def taken(self, new_rows: Indices) -> Items:
        """The sketches of the stored entries whose new row is not -1. The last of those must be."""
        slots = np.flatnonzero((rows := new_rows[self.rows]) >= 0)
        lists = np.arange(len(self.starts) - 1, dtype=np.int32).repeat(BLOCK * np.diff(self.starts))
        signs, factors, biases = _parts(self.sketches)
        columns = {"row": rows, "list": lists, "factors": factors.ravel(), "bias": biases.ravel()}
        return Items({**columns, "signs": signs.reshape(len(rows), signs.shape[-1])}).take(slots)


def _parts(blocks: Array) -> tuple[Array, Array, Array]:
    """Views of the signs, the factors and the biases, each in the order of the slots."""
    count, n_bytes = len(blocks), blocks.shape[1] - 8
    signs = blocks[:, :n_bytes].reshape(count, n_bytes, BLOCK // 4, 4).transpose(0, 3, 2, 1)
    words = blocks.reshape(count, (n_bytes + 8) * BLOCK).view(np.uint32)
    return signs, words[:, -2 * BLOCK : -BLOCK], words[:, -BLOCK:].view(FLOAT32)


def _aligned(shape: tuple[int, ...]) -> Array:
    """Empty bytes whose vectors do not straddle cache lines."""
    memory = np.empty(math.prod(shape) + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][: math.prod(shape)].reshape(shape)
