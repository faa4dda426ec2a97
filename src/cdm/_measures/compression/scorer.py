"""Code lengths of strings and of sets of strings, as their evidence."""

import math
import threading
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from numbers import Real
from typing import TypeAlias

import numpy as np

from cdm._base.scorer import EvidenceScorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores, Tiled
from cdm._engine.threads import thread_limit
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Indices, Rows
from cdm._util.warn import warn

Compressor: TypeAlias = Callable[[bytes], bytes | float]
# The rows of one item.
Texts: TypeAlias = tuple[bytes, ...]

_LEAST_SETS_A_THREAD = 8
_BLOCK_SHAPE = (48, 64)


def _zlib(data: bytes) -> bytes:
    return zlib.compress(data, 9)


# Python can be built without the next two modules, and importing cdm should still work.
def _bz2(data: bytes) -> bytes:
    import bz2

    # The smallest block that holds the data, even if its runs expand it, is the quickest.
    return bz2.compress(data, min(len(data) // 75_000 + 1, 9))


def _lzma(data: bytes) -> bytes:
    import lzma

    # The usual container pads to four bytes, and the usual dictionary takes long to clear.
    settings = {"id": lzma.FILTER_LZMA1, "dict_size": min(max(len(data), 2**12), 2**26)}
    return lzma.compress(data, lzma.FORMAT_RAW, filters=[settings])


COMPRESSORS: dict[str, Compressor] = {"zlib": _zlib, "bz2": _bz2, "lzma": _lzma}
# How far back each can see, in bytes.
_WINDOWS = {"zlib": 2**15, "bz2": 900_000, "lzma": 2**26}


class CompressionScorer(EvidenceScorer):
    compressor: str | Compressor

    @property
    def takes_sets(self) -> bool:
        return True

    def check(self, X: Rows, name: str) -> Array:
        if isinstance(X, str | bytes | bytearray):
            raise TypeError(f"{name} is one {type(X).__name__}. Pass a list of them: [{name}].")
        if not isinstance(X, Iterable) or isinstance(X, Mapping | set | frozenset):
            raise TypeError(f"{name} is a {type(X).__name__}. Pass a list of str or bytes.")
        if len(shape := getattr(X, "shape", (0,))) != 1:
            raise ValueError(f"{name} has shape {shape}. Pass one column of str or bytes, in 1-D.")
        return np.fromiter((_as_bytes(text, name, row) for row, text in enumerate(X)), object)

    def keys(self, rows: Rows) -> Doubles:
        return np.array([zlib.crc32(text) for text in rows], FLOAT64)

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._of_sets([(text,) for text in rows], None)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        members: list[list[bytes]] = [[] for _ in range(n_sets)]
        for owner, texts in zip(owners, items["texts"], strict=True):
            members[owner].extend(texts)
        sizes = np.array([len(texts) for texts in members], np.int64)
        return self._of_sets([tuple(texts) for texts in members], sizes)

    def _of_sets(self, sets: list[Texts], sizes: Indices | None) -> Items:
        longest = max((sum(map(len, texts)) for texts in sets), default=0)
        if isinstance(self.compressor, str) and longest > _WINDOWS[self.compressor]:
            warn(
                f"An item or set is longer than the {_WINDOWS[self.compressor]:,} bytes that "
                f"{self.compressor} can look back, so part of it is never compared. Use shorter "
                "items, or a compressor with a longer window: lzma has 64 MB.",
            )
        return Items({"texts": np.fromiter(sets, object), "evidence": self.evidence(sets)}, sizes)

    def evidence(self, sets: Sequence[Texts]) -> Doubles:
        compress = self.compressor if callable(self.compressor) else COMPRESSORS[self.compressor]

        def mean_bits(position: int) -> float:
            texts = sorted(sets[position])
            orders = {b"".join(texts), b"".join(reversed(texts))}
            return sum(_bits(compress, joined) for joined in orders) / len(orders)

        return math.log(2) * (_bits(compress, b"") - _on_threads(mean_bits, len(sets)))

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        def pairs(rows: Indices, columns: Indices) -> Doubles:
            together = self.evidence(queries["texts"][rows] + entries["texts"][columns])
            return np.asarray(together - (queries["evidence"][rows] + entries["evidence"][columns]))

        return Tiled.from_pairs((len(queries), len(entries)), dtype, pairs, _BLOCK_SHAPE)


def _as_bytes(text: object, name: str, row: int) -> bytes:
    if isinstance(text, str):
        return text.encode("utf-8", "surrogatepass")
    if isinstance(text, bytes | bytearray | memoryview):
        return bytes(text)
    raise TypeError(
        f"{name} has a {type(text).__name__} at row {row}. Pass a str or bytes for every item."
    )


def _bits(compress: Compressor, data: bytes) -> float:
    code: object = compress(data)
    if isinstance(code, bytes | bytearray | memoryview):
        return 8 * memoryview(code).nbytes
    if not isinstance(code, Real):
        raise TypeError(f"compressor must return bytes or a length in bits, not {code!r:.60}.")
    if not math.isfinite(code):
        raise ValueError(f"compressor returned the length {code}. It must be finite.")
    return float(code)


def _on_threads(compute: Callable[[int], float], count: int) -> Doubles:
    """Every ``compute(position)``. After an error or Ctrl-C, only those under way are finished."""
    threads = min(thread_limit(), count // _LEAST_SETS_A_THREAD)
    if threads <= 1:
        return np.array([compute(position) for position in range(count)], FLOAT64)
    values, stopped = np.empty(count), threading.Event()

    def work(first: int) -> None:
        for position in range(first, count, threads):
            if stopped.is_set():
                return
            values[position] = compute(position)

    with ThreadPoolExecutor(threads) as pool:
        try:
            tasks = [pool.submit(work, first) for first in range(threads)]
            wait(tasks, return_when=FIRST_EXCEPTION)
        finally:
            stopped.set()
    for task in tasks:
        task.result()
    return values
