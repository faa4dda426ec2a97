"""Rows, or sets of rows, as a measure has encoded them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy

from cdm._util.types import Array, Indices
from cdm._util.validation import is_sparse

# A NumPy array or a CSR array, with one row an item.
PerItem: TypeAlias = Any

_T = TypeVar("_T")
_ONLY_SINGLE_ROWS = np.ones(1, np.int64)


@dataclass(eq=False, slots=True)
class Items:
    """Named columns of equal length. Treat them as immutable.

    ``sizes`` counts the rows that were pooled into each item; ``None`` means one each.
    """

    columns: Mapping[str, PerItem]
    sizes: Indices | None = None
    _remembered: dict[str, Any] = field(default_factory=dict, init=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Items, (dict(self.columns), self.sizes)

    def __len__(self) -> int:
        return int(next(iter(self.columns.values())).shape[0])

    def __getitem__(self, name: str) -> PerItem:
        return self.columns[name]

    def take(self, which: slice | Indices) -> "Items":
        sizes = None if self.sizes is None else self.sizes[which]
        return Items({name: column[which] for name, column in self.columns.items()}, sizes)

    def extended(self, **columns: PerItem) -> "Items":
        return Items({**self.columns, **columns}, self.sizes)

    def remember(self, key: str, compute: Callable[[], _T]) -> _T:
        """Compute a summary once, so that a gallery does not pay for it on every call."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        value: _T = self._remembered[key]
        return value

    def counts(self) -> Indices:
        """``sizes``, spelt out."""
        return np.ones(len(self), np.int64) if self.sizes is None else self.sizes

    def common_size(self) -> int:
        """The size of queries, which always come to a measure one size at a time."""
        return 1 if self.sizes is None or not len(self.sizes) else int(self.sizes[0])

    def size_groups(self) -> tuple[Indices, Array | None]:
        """The distinct sizes, and each item's int32 position among them if there are several."""
        sizes = self.sizes
        if sizes is None or not len(sizes):
            return _ONLY_SINGLE_ROWS, None

        def compute() -> tuple[Indices, Array | None]:
            if sizes.min() == sizes.max():
                return sizes[:1].copy(), None
            distinct, groups = np.unique(sizes, return_inverse=True)
            return distinct, groups.astype(np.int32)

        return self.remember("size groups", compute)

    @staticmethod
    def joined(parts: Sequence["Items"]) -> "Items":
        """Several encodings of the same items side by side; `part` gives each back."""
        columns = {
            f"{position}/{name}": column
            for position, part in enumerate(parts)
            for name, column in part.columns.items()
        }
        return Items(columns, parts[0].sizes)

    def part(self, position: int) -> "Items":
        prefix = f"{position}/"

        def compute() -> Items:
            own = [name for name in self.columns if name.startswith(prefix)]
            return Items({name.removeprefix(prefix): self[name] for name in own}, self.sizes)

        return self.remember(prefix, compute)

    @staticmethod
    def stacked(blocks: Sequence["Items"]) -> "Items":
        """One block after another, with the columns of the last."""
        if len(blocks) == 1:
            return blocks[0]
        columns = {name: _stack([block[name] for block in blocks]) for name in blocks[-1].columns}
        pooled = any(block.sizes is not None for block in blocks)
        return Items(columns, np.concatenate([b.counts() for b in blocks]) if pooled else None)


def _stack(columns: Sequence[PerItem]) -> PerItem:
    if is_sparse(columns[0]):
        return scipy.sparse.vstack(columns, format="csr")
    return np.concatenate(columns)


def sum_by_owner(values: PerItem, owners: Indices, n_owners: int, weights: Array) -> PerItem:
    """Add up ``weights * values`` for each owner, in float64 and in order of the rows."""
    members = scipy.sparse.csr_array(
        (weights.astype(np.float64), (owners, np.arange(len(owners)))),
        shape=(n_owners, len(owners)),
    )
    return members @ values
