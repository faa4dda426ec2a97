"""Building partitions, and keeping them true as entries come and go."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import numpy as np

from cdm._engine.bilinear import Term, lone_term
from cdm._engine.items import Items
from cdm._engine.partitions.blocks import Blocks, rotation, sketches_of
from cdm._engine.partitions.centres import ROWS_A_LIST, Centres, count_for
from cdm._engine.partitions.lists import Lists
from cdm._engine.partitions.rehearsal import rehearsed
from cdm._engine.partitions.rules import Rules
from cdm._engine.scores import Scores, Selection
from cdm._util.progress import Advance, silent
from cdm._util.types import Indices

# Some entries as queries, each taken for a single row, against all the stored entries.
Score: TypeAlias = Callable[[Items], Scores]

# Among fewer, an exact search is about as quick.
LEAST_ENTRIES = 4096
# Of a rehearsal. Fewer leave the rules less sure, and so more cautious.
_QUERIES = 1000
# New entries wait outside the lists, where every query reads their codes, until they are this
# share. A smaller one makes searches quicker, and lays the blocks out again more often.
_MOST_LOOSE = 0.005
# They are then offered this many times their share of new lists, and keep those that they fill. The
# latest entries are listed again with them, up to the second number times as many.
_LISTS_OFFERED, _RECENT = 4, 4
# After so much change the rules are learnt again; after so much growth, the lists too.
_MOST_CHANGE, _MOST_GROWTH = 0.2, 3


@dataclass(frozen=True)
class Entries:
    """What partitions are of. It is asked for only when there is work to do."""

    score: Score
    stored: Items
    live: Indices

    def term(self, rows: Indices) -> Term | None:
        """With these entries as the queries. None unless it can be screened."""
        term = lone_term(self.score(self.stored.take(rows)))
        return term if term and term.can_be_screened() else None

    def can_be_partitioned(self) -> bool:
        return len(self.live) >= LEAST_ENTRIES and self.term(self.live[:1]) is not None


@dataclass(frozen=True, eq=False)
class Partitions:
    centres: Centres
    blocks: Blocks
    rules: Rules
    n_stored: int
    """The stored entries when the blocks were laid out. Later ones are in no list."""
    n_grouped: int
    """The entries that there were when the centres were learnt."""
    n_changed: int = 0
    """The entries that have come or gone since the rules were learnt."""
    outdated: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """The entries that have been replaced since they were sketched."""

    @classmethod
    def of(
        cls,
        score: Score,
        entries: Items,
        live: Indices,
        advance: Advance = silent,
        *,
        for_itself: bool = False,
    ) -> Self | None:
        """None if the entries are too few, or their scores cannot be screened.

        If they are ``for_itself``, the recall holds only for queries that are entries.
        """
        own = Entries(score, entries, live)
        if len(live) < LEAST_ENTRIES or not (term := own.term(live[:1])):
            return None
        count, order = count_for(len(live)), _shuffled(len(live))
        # The centres must not have seen the entries from which the rules are learnt.
        sample = live[order[_QUERIES:][: ROWS_A_LIST * count]]
        centres, flips = Centres.learnt(term, sample, count, advance), rotation(term.depth)
        lists = centres.assigned(term, rows := np.sort(live), advance)
        is_seen = ~np.isin(rows, live[order[:_QUERIES]])
        centres = centres.refitted(term, rows[is_seen], lists[is_seen])
        sketches = sketches_of(term, rows, lists, centres, flips, advance)
        blocks = Blocks.of(sketches, len(centres), flips)
        rules = _learnt_rules(own, centres, blocks, advance, for_itself)
        return cls(centres, blocks, rules, len(entries), len(live)) if rules else None

    def fit(self, n_entries: int) -> bool:
        """Whether those from a file name each of so many stored entries once."""
        rows = self.blocks.rows
        if not 0 <= self.n_stored <= n_entries or rows.min(initial=0) < -1:
            return False
        named = np.r_[listed := rows[rows >= 0], self.outdated]
        if named.min(initial=0) < 0 or named.max(initial=-1) >= self.n_stored:
            return False
        counts = np.bincount(listed, minlength=self.n_stored)
        counts[self.outdated] = 1
        return bool((counts == 1).all())

    def lists(self, rows: Indices) -> Lists:
        return Lists.of(self.centres, self.blocks, self.n_stored, self.outdated, rows)

    def followed(
        self,
        entries: Callable[[], Entries],
        n_stored: int,
        n_live: int,
        n_changed: int,
        replaced: Indices,
    ) -> "Partitions | None":
        """After some entries came, went or were ``replaced``. Most calls only count them."""
        own = replace(self, n_changed=self.n_changed + n_changed)
        if len(replaced := replaced[replaced < self.n_stored]):
            own = replace(own, outdated=np.union1d(self.outdated, replaced))
        least = max(self.n_grouped / _MOST_GROWTH, LEAST_ENTRIES)
        has_many_lists = len(self.centres) > _MOST_GROWTH * count_for(n_live)
        if has_many_lists or not least <= n_live <= _MOST_GROWTH * self.n_grouped:
            now = entries()
            return self.of(now.score, now.stored, now.live)
        needs_rules = own.n_changed > _MOST_CHANGE * n_live
        if not needs_rules and n_stored - own.n_stored + len(own.outdated) <= _MOST_LOOSE * n_live:
            return own
        if not (term := (now := entries()).term(now.live[:1])):
            return own
        own = own._with_all_listed(term, now.live)
        if needs_rules and (rules := _learnt_rules(now, own.centres, own.blocks, silent)):
            return replace(own, rules=rules, n_changed=0)
        return own

    def _with_all_listed(self, term: Term, live: Indices) -> "Partitions":
        live, centres, flips = np.sort(live), self.centres, self.blocks.flips
        loose = live[self.lists(live).loose]
        count = min(_LISTS_OFFERED * len(loose) * len(centres) // len(live), len(centres) // 4) + 1
        # The first entries of a topic may have come too early for a list of their own.
        n_recent = min(self.n_changed, _RECENT * len(loose))
        loose = np.union1d(loose, live[max(len(live) - n_recent, 0) :])
        rows = np.full(len(term.entries) + 1, -1)
        rows[live], rows[loose] = live, -1
        parts = [self.blocks.taken(rows)]
        if len(loose):
            # New topics get lists of their own. In the old lists they would lie scattered.
            sample = loose[_shuffled(len(loose))[: ROWS_A_LIST * count]]
            centres = centres.extended(term, sample, min(count, len(sample)))
            lists = centres.assigned(term, loose)
            parts.append(sketches_of(term, loose, lists, centres, flips, silent))
        blocks = Blocks.of(Items.stacked(parts), len(centres), flips)
        return replace(
            self, centres=centres, blocks=blocks, n_stored=len(term.entries), outdated=loose[:0]
        )

    def kept(self, rows: Indices) -> "Partitions":
        """For ascending rows, which become the only ones."""
        listed = rows[rows < self.n_stored]
        new_rows = np.full(self.n_stored + 1, -1)
        new_rows[listed] = np.arange(len(listed))
        outdated = new_rows[self.outdated]
        new_rows[self.outdated] = -1
        blocks = Blocks.of(self.blocks.taken(new_rows), len(self.centres), self.blocks.flips)
        return replace(self, blocks=blocks, n_stored=len(listed), outdated=outdated[outdated >= 0])


def _shuffled(count: int) -> Indices:
    return np.random.default_rng(0).permutation(count)


def _learnt_rules(
    entries: Entries, centres: Centres, blocks: Blocks, advance: Advance, for_itself: bool = False
) -> Rules | None:
    """For blocks that hold all the live entries."""
    live = entries.live
    own = _shuffled(len(live))[:_QUERIES]
    if not (term := entries.term(live[own])):
        return None
    lists = Lists.of(centres, blocks, len(entries.stored), live[:0], live)
    term = replace(term, selection=Selection(live))
    dtype = term.entries["vector"].dtype
    return Rules.learnt(rehearsed(term, dtype, lists, own, for_itself, advance))
