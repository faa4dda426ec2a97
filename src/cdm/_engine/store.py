"""Items that grow, and are replaced, at amortised cost and without disturbing a reader."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import numpy as np
import scipy

from cdm._engine.items import Items, PerItem
from cdm._util.types import Array, Indices

_SIZES = "#sizes"


@dataclass(eq=False)
class Store:
    """Columns with spare room, of which `items` is the part in use. A change returns a new store.

    Both stores share their memory, so only the newest may be changed again. Appending writes
    beyond what the old one shows. Replacements wait in `pending` until `settled` writes them,
    which can be interrupted and repeated.
    """

    items: Items

    def __post_init__(self) -> None:
        self.pending: tuple[Indices, Items] | None = None
        self._buffers = _flattened(self.items, self.items.sizes is not None)
        self._readers: WeakSet[Store] = WeakSet()

    def __len__(self) -> int:
        return len(self.items)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.items,)

    def _with(self, **changes: Any) -> "Store":
        table = object.__new__(Store)
        vars(table).update(vars(self), **changes)
        return table

    def leased(self) -> "Store":
        """The same store, whose memory is not overwritten for as long as it is kept."""
        self._readers.add(lease := self._with())
        return lease

    @property
    def is_read(self) -> bool:
        return bool(self._readers)

    def take(self, positions: Indices) -> Items:
        """Some items, with the replacements that are pending."""
        stored = self.items.take(positions)
        if self.pending is None:
            return stored
        replaced, newer = self.pending
        places = np.searchsorted(replaced, positions).clip(max=len(replaced) - 1)
        source = np.where(replaced[places] == positions, len(stored) + places, range(len(stored)))
        return Items.stacked([stored, newer]).take(source)

    def put(self, positions: Indices, items: Items, expected: int = 0) -> "Store":
        """With items at ascending positions, of which those past the end leave no gap."""
        known = int(np.searchsorted(positions, len(self)))
        table = self.appended(items.take(slice(known, None)) if known else items, expected)
        if not known:
            return table
        positions, items = positions[:known], items.take(slice(known))
        if self.pending is not None:
            positions, newest = np.unique(np.r_[positions, self.pending[0]], return_index=True)
            items = Items.stacked([items, self.pending[1]]).take(newest)
        return table._with(pending=(positions, items))

    def appended(self, items: Items, expected: int = 0) -> "Store":
        """``expected`` is the length that the table will reach, if that is known."""
        if not len(self):
            return Store(items)
        return self._written(np.arange(len(self), len(self) + len(items)), items, expected)

    def settled(self) -> "Store":
        """With nothing pending: written in place, or on a copy if someone reads this memory."""
        if self.pending is None:
            return self
        table = Store(self.items.take(np.arange(len(self)))) if self.is_read else self
        return table._written(*self.pending, 0)._with(pending=None)

    def _written(self, positions: Indices, items: Items, expected: int) -> "Store":
        if not len(items):
            return self
        used = len(self)
        length = max(used, int(positions[-1]) + 1)
        pooled = items.sizes is not None or self.items.sizes is not None
        buffers, views = dict(self._buffers), {}
        if pooled and _SIZES not in buffers:
            buffers[_SIZES] = self.items.counts()
        for name, column in _flattened(items, pooled).items():
            if isinstance(column, np.ndarray):
                buffers[name] = _with_room(buffers[name], used, length, column, expected)
                buffers[name][slice(used, length) if positions[0] == used else positions] = column
                views[name] = buffers[name][:length]
            else:
                buffers[name] = _SparseBuffer.of(buffers[name]).put(used, positions, column)
                views[name] = buffers[name].view(length)
        sizes = views.pop(_SIZES, None)
        return self._with(items=Items(views, sizes), _buffers=buffers)


def collected(blocks: Iterator[Items], length: int) -> Items:
    """Blocks of ``length`` items in all, each copied into place while it is still in cache."""
    first = next(blocks)
    if len(first) == length:
        return first
    table = Store(first)
    for block in blocks:
        table = table.appended(block, expected=length)
    return table.items


def _flattened(items: Items, pooled: bool) -> dict[str, PerItem]:
    return {**items.columns, _SIZES: items.counts()} if pooled else dict(items.columns)


def _with_room(buffer: Array, used: int, length: int, incoming: Array, expected: int = 0) -> Array:
    """The buffer, or a copy of the part in use if it is too short, too narrow or read-only."""
    dtype = np.promote_types(buffer.dtype, incoming.dtype) if used else incoming.dtype
    if length <= len(buffer) and dtype == buffer.dtype and buffer.flags.writeable:
        return buffer
    capacity = expected if expected >= length else max(length, used + used // 2)
    grown = np.empty((capacity, *incoming.shape[1:]), dtype)
    if used:
        grown[:used] = buffer[:used]
    return grown


class _SparseBuffer:
    """The three arrays of a CSR column, each with spare room."""

    def __init__(self, data: Array, indices: Array, indptr: Array, width: int) -> None:
        self.data, self.indices, self.indptr, self.width = data, indices, indptr, width

    @classmethod
    def of(cls, column: PerItem) -> "_SparseBuffer":
        if isinstance(column, cls):
            return column
        return cls(column.data, column.indices, column.indptr, column.shape[1])

    def view(self, length: int) -> PerItem:
        # The constructor would copy the arrays to trim them.
        column = scipy.sparse.csr_array((length, self.width), dtype=self.data.dtype)
        column.indptr = self.indptr[: length + 1]
        column.data, column.indices = (a[: column.indptr[-1]] for a in (self.data, self.indices))
        return column

    def put(self, used: int, positions: Indices, rows: PerItem) -> "_SparseBuffer":
        length = max(used, int(positions[-1]) + 1)
        if positions[0] < used:
            # A row that changes length moves every row after it.
            source = np.arange(length)
            source[positions] = used + np.arange(len(positions))
            return self.of(scipy.sparse.vstack([self.view(used), rows], format="csr")[source])
        filled = int(self.indptr[used])
        total = filled + rows.nnz
        # SciPy needs one type for both index arrays.
        kind = (
            np.int32 if max(total, self.width) < 2**31 and self.indptr.itemsize == 4 else np.int64
        )
        columns, ends = rows.indices.astype(kind), filled + rows.indptr[1:].astype(kind)
        data = _with_room(self.data, filled, total, rows.data)
        indices = _with_room(self.indices, filled, total, columns)
        indptr = _with_room(self.indptr, used + 1, length + 1, ends)
        data[filled:total], indices[filled:total] = rows.data, columns
        indptr[used + 1 : length + 1] = ends
        return _SparseBuffer(data, indices, indptr, self.width)
