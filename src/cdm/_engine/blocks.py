"""Working through an array a few rows at a time."""

from collections.abc import Iterator

_BLOCK_VALUES = 2**18


def row_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Blocks that fit the cache, yet are tall enough for a fast product. No rows give one block."""
    step = max(_BLOCK_VALUES // max(n_columns, 1), min(n_columns, 1024))
    return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))
