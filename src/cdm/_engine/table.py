"""Items that can be appended to and overwritten at amortised cost."""

import copy
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from cdm._engine.items import Column, Items
from cdm._util.types import Array, Indices

_SIZES = "#sizes"


class Table:
    """Columns with spare room. `items` is a view of the part in use.

    A change allocates all that it needs before it writes, so a failure leaves `items` as it was.
    """

    def __init__(self, items: Items) -> None:
        self.items = items
        self._buffers = _flattened(items, items.sizes is not None)

    def __len__(self) -> int:
        return len(self.items)

    def copy(self) -> "Table":
        """A table on the same memory. Appending to it does not show in this one."""
        return copy.copy(self)

    def append(self, items: Items, expected: int = 0) -> None:
        self.put(np.arange(len(self), len(self) + len(items)), items, expected)

    def put(self, positions: Indices, items: Items, expected: int = 0) -> None:
        """Write items at ascending positions, of which those past the end leave no gap.

        ``expected`` is the length that the table will reach, if that is known.
        """
        if not len(items):
            return
        used = len(self)
        length = max(used, int(positions[-1]) + 1)
        pooled = items.sizes is not None or self.items.sizes is not None
        incoming = _flattened(items, pooled)
        buffers = dict(self._buffers)
        if pooled and _SIZES not in buffers:
            buffers[_SIZES] = self.items.counts()
        for name, column in incoming.items():
            if sparse.issparse(column):
                buffers[name] = _SparseBuffer.of(buffers[name]).put(used, positions, column)
            else:
                buffers[name] = _with_room(buffers[name], used, length, column, expected)

        views = {}
        for name, column in incoming.items():
            if sparse.issparse(column):
                views[name] = buffers[name].view(length)
            else:
                buffers[name][slice(used, length) if positions[0] == used else positions] = column
                views[name] = buffers[name][:length]
        sizes = views.pop(_SIZES, None)
        self._buffers, self.items = buffers, Items(views, sizes)


def collected(blocks: Iterator[Items], length: int) -> Items:
    """Blocks of ``length`` items in all, each copied into place while it is still in cache."""
    first = next(blocks)
    if len(first) == length:
        return first
    table = Table(first)
    for block in blocks:
        table.append(block, expected=length)
    return table.items


def _flattened(items: Items, pooled: bool) -> dict[str, Column]:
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
    def of(cls, column: Column) -> "_SparseBuffer":
        if isinstance(column, cls):
            return column
        return cls(column.data, column.indices, column.indptr, column.shape[1])

    def view(self, length: int) -> Column:
        # The constructor would copy the arrays to trim them.
        column = sparse.csr_array((length, self.width), dtype=self.data.dtype)
        column.indptr = self.indptr[: length + 1]
        column.data, column.indices = (a[: column.indptr[-1]] for a in (self.data, self.indices))
        return column

    def put(self, used: int, positions: Indices, rows: Column) -> "_SparseBuffer":
        length = max(used, int(positions[-1]) + 1)
        if positions[0] < used:
            # A row that changes length moves every row after it.
            source = np.arange(length)
            source[positions] = used + np.arange(len(positions))
            return self.of(sparse.vstack([self.view(used), rows], format="csr")[source])
        filled = int(self.indptr[used])
        total = filled + rows.nnz
        # SciPy needs one type for both index arrays.
        columns, ends = rows.indices.astype(np.int64), filled + rows.indptr[1:].astype(np.int64)
        data = _with_room(self.data, filled, total, rows.data)
        indices = _with_room(self.indices, filled, total, columns)
        indptr = _with_room(self.indptr, used + 1, length + 1, ends)
        data[filled:total], indices[filled:total] = rows.data, columns
        indptr[used + 1 : length + 1] = ends
        return _SparseBuffer(data, indices, indptr, self.width)
