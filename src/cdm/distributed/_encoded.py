"""A chunk as a scorer has encoded it, with each row's number in the whole and its source."""

import hashlib
import pickle

import numpy as np

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._graph.arguments import group_codes
from cdm._index.candidates import nearest_entries
from cdm._index.index import Index
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Doubles, FloatType, Indices, Labels, Rows
from cdm._util.validation import count_rows, take_rows

# From each chunk. A group needs only enough links to hold together, since it is grouped anew.
# More cost a comparison each, in every chunk; fewer let a class fall into several sets.
_NEAREST = 4


def source_hashes(apart: Labels, n_rows: int) -> Indices:
    """The same for a group in every chunk, and -1 for none."""
    codes = group_codes(apart, n_rows, "apart")
    if codes.max(initial=-1) < 0:
        return codes
    found, firsts = np.unique(codes, return_index=True)
    # A gap turns the whole numbers of its chunk into floats.
    groups = np.array(apart, object)[firsts[found >= 0]].tolist()
    texts = [
        str(int(own) if isinstance(own, float) and own.is_integer() else own) for own in groups
    ]
    digests = [hashlib.blake2b(text.encode(errors="replace"), digest_size=7) for text in texts]
    return np.array([*(int.from_bytes(own.digest()) for own in digests), -1])[codes]


def source_codes(hashes: Indices) -> Indices:
    return np.unique(np.append(hashes, [-1]), return_inverse=True)[1][:-1] - 1


def items_of(
    scorer: Scorer, X: Rows, apart: Labels, start: int, chosen: Indices | None = None
) -> Items:
    """Of some rows of a chunk, or of all."""
    places = np.arange(count_rows(X)) if chosen is None else chosen
    rows = scorer.check(
        X if chosen is None else take_rows(X, chosen), f"X[{start}:]" if start else "X"
    )
    sources = source_hashes(apart, count_rows(X))[places]
    return Index.of(scorer, rows).table.items.extended(row=start + places, source=sources)


def encoded(scorer: Scorer, X: Rows, apart: Labels, start: int) -> bytes:
    """Pickled, so that Dask knows its size, and no task leaves an index on it."""
    return pickle.dumps(items_of(scorer, X, apart, start))


def scored(
    scorer: Scorer, dtype: FloatType, queries: Items, entries: Items, pairs: Indices
) -> tuple[Indices, Doubles]:
    """Of the pairs that could match: their rows' numbers, and their scores."""
    sources = queries["source"][pairs[:, 0]]
    rows = np.column_stack([queries["row"][pairs[:, 0]], entries["row"][pairs[:, 1]]])
    kept = ((sources < 0) | (sources != entries["source"][pairs[:, 1]])) & (
        rows[:, 0] != rows[:, 1]
    )
    if not kept.any():
        return rows[kept], np.empty(0)
    return rows[kept], scorer.scores(queries, entries, dtype).at(pairs[kept], silent).astype(
        FLOAT64
    )


def searched(
    scorer: Scorer,
    dtype: FloatType,
    asked: list[bytes],
    chunk: bytes,
    k: int = _NEAREST,
    inside: Indices | None = None,
) -> tuple[Indices, Doubles]:
    """`scored`, for some rows and their nearest in a chunk.

    Given some rows that are ``inside``, only those ask, and only the others are found.
    """
    queries, entries = Items.stacked([pickle.loads(own) for own in asked]), pickle.loads(chunk)
    if inside is not None:
        queries = queries.take(np.flatnonzero(np.isin(queries["row"], inside)))
        entries = entries.take(np.flatnonzero(~np.isin(entries["row"], inside)))
    if not len(queries) or not len(entries):
        return np.empty((0, 2), np.int64), np.empty(0)
    near = nearest_entries(scorer, queries, entries, dtype, silent, k)
    pairs = np.column_stack([np.nonzero(near >= 0)[0], near[near >= 0]])
    return scored(scorer, dtype, queries, entries, pairs)
