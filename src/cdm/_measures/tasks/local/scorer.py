"""The training rows of `LocalCDM`, and the coordinates in which they are compared."""

from dataclasses import dataclass

import numpy as np

from cdm._base.scorer import Kind, Scorer
from cdm._engine.items import Items
from cdm._engine.projection import centred
from cdm._engine.scores import Scores
from cdm._measures.tasks.local.scores import LocalScores, Training, points
from cdm._measures.tasks.losses import least_loss
from cdm._util.types import Array, Doubles, FloatType, Indices

# The square of this, summed over the columns, must fit in float32.
_FARTHEST = 1e15


@dataclass(frozen=True)
class LocalSpace:
    """Coordinates in which a typical training row is one unit from the origin."""

    columns: Indices  # those that vary
    centre: Doubles
    units: Doubles

    @classmethod
    def of(cls, rows: Array, standardize: bool) -> "LocalSpace":
        """Medians, so that one wild row cannot cost the others their precision."""
        columns = np.flatnonzero(rows.max(axis=0) > rows.min(axis=0))
        if not len(columns):
            raise ValueError("X has the same values in every row. Pass columns that vary.")
        values = rows[:, columns].astype(np.float64)
        centre = np.median(values, axis=0)
        values -= centre
        # Dividing first keeps the squares from overflowing.
        extents = np.abs(values).max(axis=0)
        units = extents * (values / extents).std(axis=0) if standardize else extents.max()
        lengths = np.linalg.norm(values / units, axis=1)
        typical = np.median(lengths[lengths > 0])
        return cls(columns, centre, np.full(len(columns), units * typical))

    def points(self, rows: Array) -> Items:
        coordinates = centred(rows[:, self.columns], self.centre)
        with np.errstate(over="ignore"):
            coordinates /= self.units
        if coordinates.size and max(coordinates.max(), -coordinates.min()) > _FARTHEST:
            row, column = np.argwhere(np.abs(coordinates) > _FARTHEST)[0]
            raise ValueError(
                f"The value {rows[row, self.columns[column]]} in column {self.columns[column]} is "
                f"over {_FARTHEST:g} times the spread of the training rows. Clip or drop it."
            )
        return points(coordinates)


class LocalScorer(Scorer):
    space: LocalSpace
    training: Training
    n_local: int

    @property
    def kind(self) -> Kind:
        return "loss"

    @property
    def symmetric(self) -> bool:
        return False

    @property
    def least_loss(self) -> float:
        return least_loss(self.training.loss)

    def encode(self, rows: Array, dtype: FloatType) -> Items:
        return self.space.points(rows)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return LocalScores(queries, entries, dtype, self.training, self.n_local)
