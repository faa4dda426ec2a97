"""Distances between the rows of a mixed table, from the class probabilities of each value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm._base.scorer import Kind, Scorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._measures.tasks.feature.levels import Categories, Feature
from cdm._measures.tasks.feature.profiles import Profiles
from cdm._measures.tasks.losses import is_symmetric, least_loss
from cdm._tables.reading import Table, read_table
from cdm._util.types import Doubles, FloatType, Indices, Rows


@dataclass(frozen=True)
class _Positions:
    """Checked rows: where each value falls among the levels of its feature."""

    values: Doubles
    dtype: FloatType

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, rows: slice | Indices) -> "_Positions":
        return _Positions(self.values[rows], self.dtype)


class FeatureScorer(Scorer):
    features: dict[int, Feature]  # by column; the other columns are ignored
    loss: Doubles | None
    expected_loss: bool
    p: int

    @property
    def kind(self) -> Kind:
        return "loss"

    @property
    def symmetric(self) -> bool:
        return not self.expected_loss or is_symmetric(self.loss)

    @property
    def least_loss(self) -> float:
        return least_loss(self.loss) if self.expected_loss else 0

    @cached_property
    def profiles(self) -> Profiles:
        posteriors = [feature.posteriors for feature in self.features.values()]
        discrete = [isinstance(feature, Categories) for feature in self.features.values()]
        return Profiles.of(posteriors, discrete, self.loss, self.expected_loss)

    def positions(self, table: Table) -> Doubles:
        out = np.empty((table.shape[0], len(self.features)), order="F")
        for place, (column, feature) in enumerate(self.features.items()):
            out[:, place] = feature.positions(table.columns[column])
        return out

    def check(self, X: Rows, name: str) -> _Positions:
        table = read_table(X, name)
        self.columns.check_names(X, name)
        self.columns.check_count(table.shape[1], name)
        return _Positions(self.positions(table), table.dtype)

    def encode(self, rows: _Positions, dtype: FloatType) -> Items:
        return self.profiles.encode(rows.values)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return self.profiles.scores(queries, entries, self.p, dtype)
