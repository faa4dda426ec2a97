"""The scorer of records. An item's ``record`` is a row of packed units; see ``records.pxd``."""

from functools import partial
from typing import Any

import numpy as np
import scipy

from cdm._base.scorer import Neighbours, Scorer
from cdm._core.forms.levels import VETO, Levels
from cdm._core.text.comparators import Comparer
from cdm._core.text.records import Records
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._graph.blocking import Blocking
from cdm._measures.records.agreement import Agreement, Compared
from cdm._measures.records.candidates import Finder
from cdm._measures.records.encoding import RecordRows, column_names, comparer, contents, packer
from cdm._measures.records.fields import Field, Values
from cdm._measures.records.levels import differ
from cdm._measures.records.overall import Overall
from cdm._measures.records.rarity import Rarity
from cdm._tables.cells import Cells
from cdm._tables.column import Column
from cdm._tables.joining import as_one, plain_name
from cdm._tables.reading import read_records
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Doubles, Floats, FloatType, Indices, Mask, Rows

# CSR arrays hold the units, and need a width that no record reaches.
_WIDTH = 2**31 - 1


class RecordScorer(Scorer):
    fields: tuple[Field, ...]
    rarities: tuple[Rarity, ...]
    relevance: Doubles
    agreement: Agreement
    overall: Overall
    trust: float
    """The share of a field's nats that counts as its own contribution."""
    matches_a_row: float
    """In training. It is where a new collection's estimate starts."""
    search_weights: Doubles
    """Of each field, in the search for candidates."""
    blocking: Blocking
    aliases: tuple[tuple[tuple[str, tuple[str, ...]], ...], ...] = ()
    """For each of two linked tables: the names here, with the columns there that make each."""

    @property
    def needs_calibration(self) -> bool:
        return False

    def check(self, X: Rows, name: str) -> RecordRows:
        """Columns go by name where both sides have names, and otherwise by position."""
        table = read_records(X, name)
        titles, names = column_names(table), self.columns.names
        wanted = {own for field in self.fields for own in (*field.sources, *field.repeats)}
        if not (names and table.names) and not (
            table.names is None and wanted <= set(titles) and self.columns.count == table.shape[1]
        ):
            if table.shape[1] != (count := self.columns.count or 1):
                raise ValueError(
                    f"{name} has {table.shape[1]} features, but {self.columns.owner} is expecting "
                    f"{count} features as input. Pass the columns it was fitted on, or fit and "
                    "query with named columns."
                )
            titles = list(names or map(str, range(count)))
        given = dict(zip(titles, table.columns, strict=True))
        cells = self._by_name(given, wanted)
        if table.shape[0] and not cells:
            raise ValueError(
                f"{name} has none of the columns that are compared, such as {sorted(wanted)[:5]}; "
                f"it has {titles[:5]}. Rename them."
            )
        gaps = {own: Cells.gaps(table.shape[0]) for own in wanted - cells.keys()}
        return RecordRows(cells | gaps, table.shape)

    def _by_name(self, given: dict[str, Column], wanted: set[str]) -> dict[str, Cells]:
        """Under whichever naming finds most of them. Case and spacing need not be the same."""
        spelt = {plain_name(title): title for title in given.keys() - wanted}
        plain = {own: (own if own in given else spelt.get(plain_name(own), own),) for own in wanted}
        found = [
            {own: parts for own, parts in naming if own in wanted and given.keys() >= set(parts)}
            for naming in (plain.items(), *self.aliases)
        ]
        return {
            own: as_one({part: Cells.of(given[part]) for part in parts}, parts)
            for own, parts in max(found, key=len).items()
        }

    def dtype(self, rows: Rows) -> FloatType:
        return FLOAT64

    def _values(self, rows: RecordRows) -> list[Values]:
        return [field.read(rows.cells) for field in self.fields]

    def keys(self, rows: RecordRows) -> Doubles:
        return np.asarray(contents(self._values(rows), rows.shape[0]) >> np.uint64(11), np.float64)

    def encode(self, rows: RecordRows, dtype: FloatType) -> Items:
        values, n_rows = self._values(rows), rows.shape[0]
        starts, units = packer(values, self.rarities, n_rows).separate()
        kind = np.int32 if len(units) < _WIDTH else np.int64
        # Each unit's place in its record, by a running sum that needs no second array.
        places, bounds = np.ones(len(units), kind), starts[np.diff(starts, prepend=-1) > 0]
        places[:1], places[bounds[1:-1]] = 0, 1 - np.diff(bounds)[:-1]
        np.cumsum(places, out=places)
        parts: Any = units, places, starts.astype(kind)
        record = scipy.sparse.csr_array(parts, (n_rows, _WIDTH))
        keys = [own for own, key in zip(values, self.overall.keys, strict=True) if key]
        hashes = np.column_stack([contents(own, n_rows) for own in (values, keys)])
        return Items({"record": record, "hashes": hashes})

    def _records(self, items: Items) -> Records:
        def checked() -> Records:
            record = items["record"]
            return Records(record.indptr.astype(np.int64), record.data, len(self.fields))

        return items.remember("records", checked)

    def _comparer(self, queries: Items, entries: Items) -> Comparer:
        sides = self._records(queries), self._records(entries)
        return comparer(sides, self.fields, self.relevance, self.overall.unit)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        form = Levels(self._comparer(queries, entries), self.agreement.evidence, self.overall)
        return Compiled(form, dtype)

    def neighbours(self, queries: Items, entries: Items) -> Neighbours:
        finder = entries.remember("finder", partial(self.finder, entries))
        nearest = partial(finder.nearest, self._records(queries))
        contents, keys = entries["hashes"].T
        return Neighbours(nearest, contents, keys, self.matches_a_row, finder.among)

    def finder(self, entries: Items) -> Finder:
        records, contents = self._records(entries), entries["hashes"][:, 0]
        return Finder(records, contents, self.fields, self.search_weights, self.blocking)

    def rules_out(self, scores: Floats) -> Mask:
        return np.asarray(scores <= -VETO)

    def field_terms(self, queries: Items, entries: Items, pairs: Indices) -> Doubles:
        """``(pairs, fields)``: each field's share of the scores."""
        both = self._comparer(queries, entries)
        compared = Compared.of(both, pairs, silent)
        nats = self.agreement.nats(compared)
        terms = self.trust * nats + self.overall.learnt_terms(compared, nats)
        terms -= VETO * (self.overall.keys & differ(compared.levels))
        return terms
