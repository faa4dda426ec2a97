"""Encoded entries. An index never changes: adding and removing return a new one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._engine.partitions.partitions import LEAST_ENTRIES, Entries, Partitions
from cdm._engine.scores import Scores
from cdm._engine.store import Store, collected
from cdm._index.gaps import Gaps
from cdm._index.queries import Queries
from cdm._index.row_sets import RowSets
from cdm._index.view import Layout, View
from cdm._util.progress import Advance, progress, silent
from cdm._util.types import Doubles, FloatType, Indices, Rows
from cdm._util.validation import is_nothing

_BLOCK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Index:
    """One item an entry; or several, with `owners`. Changes name entries by their slots."""

    scorer: Scorer
    dtype: FloatType
    table: Store
    owners: Store | None = None
    """Each item's ``owner``. With a ``log_share`` the items are modes; without, the best counts."""
    n_owners: int = 0
    removed: Gaps = field(default_factory=Gaps)
    """Of the entries."""
    stale: Gaps = field(default_factory=Gaps)
    """Of the items, where those have owners."""
    wants_partitions: bool = False
    partitions: Partitions | None = None
    summaries: dict[str, Any] = field(default_factory=dict, init=False)
    """What has been worked out about it, and is shared with its leases."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, tuple(getattr(self, own.name) for own in fields(self) if own.init)

    @classmethod
    def empty(cls, scorer: Scorer, dtype: FloatType) -> Self:
        return cls(scorer, dtype, Store(Items({"nothing": np.empty(0)})))

    @classmethod
    def of(cls, scorer: Scorer, rows: Rows, verbose: bool = False) -> Self:
        """One entry for each checked row."""
        empty = cls.empty(scorer, scorer.dtype(rows))
        with progress(verbose, "enrolling", rows.shape[0], "row") as advance:
            blocks = map(scorer.enrol, empty.encoded(rows, advance))
            return replace(empty, table=Store(collected(blocks, rows.shape[0])))

    def leased(self) -> Self:
        """The same index, whose memory is not overwritten for as long as it is kept."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), table=self.table.leased())
        return twin

    @property
    def is_blank(self) -> bool:
        """Whether it has not even been given no rows, which would fix its columns and type."""
        return "nothing" in self.table.items.columns

    @property
    def n_slots(self) -> int:
        return len(self.table) if self.owners is None else self.n_owners

    def __len__(self) -> int:
        return self.n_slots - len(self.removed)

    @property
    def layout(self) -> Layout:
        if "layout" not in self.summaries:
            owners = None if self.owners is None else self.owners.items
            self.summaries["layout"] = Layout.of(len(self.table), owners, self.removed, self.stale)
        layout: Layout = self.summaries["layout"]
        return layout

    @property
    def entries(self) -> Items | RowSets:
        return self.view().entries

    def view(self, among: Indices | None = None, recall: float | None = None) -> View:
        """Of all the entries, or of those at some positions."""
        layout = self.layout if among is None else self.layout.take(among)
        share = layout.n_items / max(self.layout.n_items, 1)
        return View(
            self.scorer, self.dtype, self.table.items, layout, self.partitions, recall, share
        )

    def scores(self, queries: Items | RowSets, among: Indices | None = None) -> Scores:
        return self.view(among).scores(queries)

    def queries(self, X: Rows) -> Queries:
        """Check a user's rows. They are encoded as they are needed."""
        if is_nothing(X):
            return Queries(0, self.table.items.take)
        rows = self.scorer.checked(X, "X")
        return Queries(
            int(rows.shape[0]), lambda some: self.scorer.items_of(rows[some], self.dtype)
        )

    def encoded(self, rows: Rows, advance: Advance) -> Iterator[Items]:
        """In blocks, so that memory-mapped rows are never read in whole."""
        n_rows, width = rows.shape[0], rows.shape[1] if len(rows.shape) > 1 else 1
        step = max(_BLOCK_VALUES // max(width, 1), 1024)
        if getattr(rows, "encodes_at_once", False):
            step += n_rows
        for start in range(0, max(n_rows, 1), step):
            yield (items := self.scorer.items_of(rows[start : start + step], self.dtype))
            advance(len(items))

    def put(self, slots: Indices, items: Items) -> Self:
        """With one enrolled item for each of these entries. Replacements may be left pending."""
        return replace(self, table=self.table.put(slots, items))

    def with_members(
        self, items: Items, owners: Indices, log_shares: Doubles | None = None
    ) -> Self:
        """With more enrolled items for known entries, or for new ones that leave no gap."""
        columns = {"owner": owners} | ({} if log_shares is None else {"log_share": log_shares})
        known = self._owner_table()
        return replace(
            self,
            table=self.table.appended(items),
            owners=known.appended(Items(columns)),
            n_owners=max(self.n_slots, int(owners.max(initial=-1)) + 1),
        )

    def _owner_table(self) -> Store:
        if self.owners is None:
            return Store(Items({"owner": np.arange(len(self.table))}))
        return self.owners

    def item_owners(self) -> Indices:
        return np.asarray(self._owner_table().items["owner"])

    def members_of(self, slots: Indices) -> tuple[Indices, Indices]:
        """The items of some entries, and the owner of each."""
        if self.owners is None:
            return slots, slots
        return owned_by(self.owners.items["owner"], self.stale, slots)

    def reowned(self, items: Indices, owner: int) -> Self:
        owners = self.item_owners().copy()
        owners[items] = owner
        return replace(self, owners=Store(Items({"owner": owners})), n_owners=self.n_slots)

    def without_members(self, items: Indices) -> Self:
        return replace(self, stale=self.stale.joined(np.sort(items))) if len(items) else self

    def without(self, slots: Indices) -> Self:
        return replace(self, removed=self.removed.joined(slots)) if len(slots) else self

    @property
    def wasted(self) -> float:
        """About the share of the memory that is no longer in use."""
        return len(self.removed) / max(self.n_slots, 1) + len(self.stale) / max(len(self.table), 1)

    def compacted(self) -> Self:
        """A copy with no gaps, in which slots are positions."""
        rows, owners = np.sort(self.layout.rows), None
        if self.owners is not None:
            own = self.owners.take(rows)
            owners = Store(own.extended(owner=self.removed.positions_of(own["owner"])))
        return replace(
            self,
            table=Store(self.table.take(rows)),
            owners=owners,
            n_owners=0 if owners is None else len(self),
            removed=Gaps(),
            stale=Gaps(),
            partitions=self.partitions and self.partitions.kept(rows),
        )

    def partitioned(self, advance: Advance = silent) -> Self:
        own = self._for_partitions()
        partitions = Partitions.of(own.score, own.stored, own.live, advance)
        return replace(self, wants_partitions=True, partitions=partitions)

    @property
    def lacks_partitions(self) -> bool:
        """Whether it should have them by now, as after loading a file of an earlier format."""
        if self.partitions or not self.wants_partitions:
            return False
        if "lacks partitions" not in self.summaries:
            self.summaries["lacks partitions"] = self._for_partitions().can_be_partitioned()
        return bool(self.summaries["lacks partitions"])

    def with_partitions_following(self, earlier: "Index") -> Self:
        """After a change to ``earlier``, and before any compaction."""
        n_live = len(self) if self.owners is None else round(len(self.table) * (1 - self.wasted))
        if self.partitions is None:
            has_grown = len(earlier.table).bit_length() < len(self.table).bit_length()
            wanted = self.wants_partitions and has_grown and n_live >= LEAST_ENTRIES
            return self.partitioned() if wanted else self
        counts = [len(own.table) + len(own.removed) + len(own.stale) for own in (earlier, self)]
        replaced = self.table.pending[0] if self.table.pending else np.empty(0, np.int64)
        n_changed = max(counts[1] - counts[0] + len(replaced), 1)
        followed = self.partitions.followed(
            self._for_partitions, len(self.table), n_live, n_changed, replaced
        )
        return replace(self, partitions=followed)

    def _for_partitions(self) -> Entries:
        table, scorer = self.table, self.scorer
        stored = table.take(np.arange(len(table))) if table.pending else table.items

        def score(queries: Items) -> Scores:
            return scorer.scores(scorer.as_single_rows(queries), stored, self.dtype)

        return Entries(score, stored, self.layout.rows)


def owned_by(owners: Indices, unused: Gaps, slots: Indices) -> tuple[Indices, Indices]:
    """The places in use whose owner is one of these, and their owners."""
    if not len(slots):
        return slots, slots
    places = np.flatnonzero(owners == slots[0] if len(slots) == 1 else np.isin(owners, slots))
    places = places[~unused.hold(places)]
    return places, owners[places]
