"""The sets of rows that possible matches hold together, found without gathering the pairs."""

import pickle
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._base.scorer import Scorer
from cdm._core.rows.hashed import factorised
from cdm._core.rows.linkage import components
from cdm._engine.items import Items
from cdm._graph.blocking import pairs_of_blocks
from cdm._graph.neighbours import in_large_clusters
from cdm._index.candidates import contents_of
from cdm._measures.records.scorer import RecordScorer
from cdm._util.types import Array, Doubles, FloatType, Indices
from cdm.distributed import _tasks
from cdm.distributed._encoded import scored, searched
from cdm.distributed._exchange import Mail, addressed, exchanged, opened, together

# Scores are counted in steps of a tenth of a nat, up to this one.
_HIGHEST = 60


@dataclass(frozen=True)
class Sets:
    rows: Indices
    """Ascending: those that are linked to another."""
    firsts: Indices
    """The first row of each one's set."""
    counts: Doubles
    """Of the links at each of the `scores`."""

    @staticmethod
    def scores() -> Doubles:
        return np.arange(10 * _HIGHEST + 1) / 10

    @classmethod
    def of(cls, pairs: Indices, counts: Doubles) -> Self:
        rows, ends = np.unique(pairs.ravel(), return_inverse=True)
        parts = components(len(rows), ends[::2], ends[1::2])
        return cls(rows, rows[np.unique(parts, return_index=True)[1]][parts], counts)

    def of_large_sets(self) -> Indices:
        return self.rows[in_large_clusters(factorised(self.firsts)[0])]

    def merged(self, other: "Sets") -> "Sets":
        pairs = np.column_stack([np.r_[self.rows, other.rows], np.r_[self.firsts, other.firsts]])
        return Sets.of(pairs, self.counts + other.counts)


@dataclass(frozen=True)
class Linker:
    """Its methods are the tasks. A chunk is what `encoded` gives."""

    scorer: Scorer
    dtype: FloatType
    starts: Indices
    """Of the chunks."""
    least: float
    """The score of a possible match."""

    def _chunk_of(self, rows: Indices) -> Indices:
        return self.starts.searchsorted(rows, "right") - 1

    def _sets(self, pairs: Indices, scores: Doubles, weight: float) -> Sets:
        steps = (10 * scores[scores > 0].clip(max=_HIGHEST)).round().astype(np.int64)
        counts = weight * np.bincount(steps, minlength=len(Sets.scores())).astype(np.float64)
        return Sets.of(pairs[scores > self.least], counts)

    def _keys(self, items: Items) -> list[tuple[Indices, Array]]:
        """For each rule of blocking, if the scorer has any."""
        if not isinstance(self.scorer, RecordScorer):
            return []
        blocking = self.scorer.blocking
        values = self.scorer.finder(items).entries.values(blocking.fields, 1)
        return [blocking.keys(rule, values) for rule in range(len(blocking.rules))]

    def keys_by_hash(self, chunk: bytes) -> Mail:
        items, mails = pickle.loads(chunk), []
        for rule, (places, keys) in enumerate(self._keys(items)):
            rows = items["row"][places]
            hashes = ((keys >> np.uint64(48)) % np.uint64(len(self.starts))).astype(np.int64)
            mails.append(addressed(hashes, lambda own: (rule, rows[own], keys[own])))  # noqa: B023
        return together(*mails)

    def pairs_by_left(self, mail: Mail) -> Mail:
        """And each row whose block is too large, as a pair with minus one less the rule."""
        parcels, found = opened(mail), [np.empty((0, 2), np.int64)]
        for rule in {own[0] for own in parcels}:
            _, rows, keys = zip(*(own for own in parcels if own[0] == rule), strict=True)
            first, second, crowded = pairs_of_blocks(np.concatenate(rows), np.concatenate(keys))
            found += [np.c_[first, second], np.c_[crowded, np.full(len(crowded), -1 - rule)]]
        pairs = np.vstack(found)
        return addressed(self._chunk_of(pairs[:, 0]), lambda own: pairs[own])

    def rows_by_right(self, chunk: bytes, mail: Mail) -> Mail:
        items, pairs = pickle.loads(chunk), np.vstack([np.empty((0, 2), np.int64), *opened(mail)])
        pairs = pairs[pairs[:, 1] >= 0]
        keys = np.sort(pairs[:, 1] * len(items) + pairs[:, 0] - items["row"][0])
        right, left = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(items))
        return addressed(self._chunk_of(right), lambda own: (items.take(left[own]), right[own]))

    def of_blocks(self, chunk: bytes, mail: Mail) -> Sets:
        items, found = pickle.loads(chunk), [(np.empty((0, 2), np.int64), np.empty(0))]
        for queries, right in opened(mail):
            pairs = np.column_stack([np.arange(len(right)), right - items["row"][0]])
            found.append(scored(self.scorer, self.dtype, queries, items, pairs))
        pairs, scores = map(np.concatenate, zip(*found, strict=True))
        return self._sets(pairs, scores, 1.0)

    def unserved(self, chunk: bytes, mail: Mail) -> tuple[int, bytes, Sets]:
        """The rows that need a search, of which copies are linked at once and send only one."""
        items = pickle.loads(chunk)
        rows, served = np.arange(len(items)), np.zeros(len(items), np.int64)
        if isinstance(self.scorer, RecordScorer):
            for rule, (places, _) in enumerate(self._keys(items)):
                served[places] += 2**rule
            for pairs in opened(mail):
                crowded, rules = pairs[pairs[:, 1] < 0].T
                np.subtract.at(served, crowded - items["row"][0], 2 ** (-1 - rules))
            rows = np.flatnonzero(self.scorer.blocking.needs_search(served))
        asking = items.take(rows)
        plain = Items({n: own for n, own in asking.columns.items() if n not in ("row", "source")})
        contents = contents_of(self.scorer, plain) if len(rows) else rows
        _, firsts, places = np.unique(contents, return_index=True, return_inverse=True)
        copies = asking["row"][np.column_stack([np.arange(len(rows)), firsts[places]])]
        copies = copies[copies[:, 0] != copies[:, 1]]
        sets = self._sets(copies, np.full(len(copies), np.inf), 1.0)
        return len(firsts), pickle.dumps(asking.take(firsts)), sets

    def of_search(self, asked: list[bytes], chunk: bytes, inside: Indices | None) -> Sets:
        found = searched(self.scorer, self.dtype, asked, chunk, inside=inside)
        # Most pairs of a plain search are found from both ends. The others add next to nothing.
        return self._sets(*found, 0.5 if inside is None else 0.0)


def by_blocking(
    linker: _tasks.Task, chunks: list[_tasks.Task]
) -> tuple[list[_tasks.Task], list[_tasks.Task]]:
    """For each chunk: its `Sets` from the blocks, and what `Linker.unserved` gives."""
    keys = exchanged([_tasks.task(Linker.keys_by_hash, linker, own) for own in chunks], len(chunks))
    pairs = exchanged([_tasks.task(Linker.pairs_by_left, linker, own) for own in keys], len(chunks))
    both = list(zip(chunks, pairs, strict=True))
    rows = exchanged([_tasks.task(Linker.rows_by_right, linker, *own) for own in both], len(chunks))
    sets = [_tasks.task(Linker.of_blocks, linker, *own) for own in zip(chunks, rows, strict=True)]
    return sets, [_tasks.task(Linker.unserved, linker, *own) for own in both]
