"""Scores of a family that a user wrote, at one Python call a pair."""

import math
from collections.abc import Iterable
from dataclasses import field
from typing import Any

import numpy as np

from cdm._base.scorer import EvidenceScorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores, Tiled
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Indices, Rows


class OwnEvidenceScorer(EvidenceScorer):
    """Items hold their ``rows`` and their ``evidence``."""

    definition: tuple[type, dict[str, Any]]
    """What its scores may depend on: its class, and the attributes that the class knows of."""
    family: Any = field(compare=False)
    """The user's object, with its ``log_evidence``."""

    @property
    def needs_calibration(self) -> bool:
        return False  # Its author vouches for it.

    @property
    def takes_sets(self) -> bool:
        return True

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._as_items(np.array(rows, FLOAT64)[:, None], None)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        order = np.argsort(owners, kind="stable")
        members = np.split(items["rows"][order], np.cumsum(np.bincount(owners))[:-1])
        sets = [_together(parts) for parts in members]
        return self._as_items(sets, np.array([len(rows) for rows in sets], np.int64))

    def _as_items(self, sets: Iterable[Array], sizes: Indices | None) -> Items:
        column = np.fromiter(sets, object)
        evidence = np.array([self._checked_evidence(rows) for rows in column], FLOAT64)
        if np.isinf(evidence).any():
            raise ValueError(
                f"{self.columns.owner}.log_evidence is -inf for some rows by themselves, so "
                "their ratios are undefined. Pass only rows that the prior allows."
            )
        return Items({"rows": column, "evidence": evidence}, sizes)

    def _checked_evidence(self, rows: Array) -> float:
        value = float(self.family.log_evidence(rows.copy()))
        if math.isnan(value) or value == math.inf:
            raise ValueError(
                f"{self.columns.owner}.log_evidence returned {value} for the rows {rows}. "
                "It must return a log probability."
            )
        return value

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        def pairs(rows: Indices, columns: Indices) -> Doubles:
            both = zip(queries["rows"][rows], entries["rows"][columns], strict=True)
            joint = np.array([self._checked_evidence(_together(pair)) for pair in both])
            return np.asarray(joint - queries["evidence"][rows] - entries["evidence"][columns])

        return Tiled.from_pairs((len(queries), len(entries)), dtype, pairs, (24, 64))


def _together(sets: Any) -> Array:
    widths = {rows.shape[1] for rows in sets}
    if len(widths) > 1:
        raise ValueError(f"Rows with {sorted(widths)} columns cannot be compared. Use one width.")
    return np.concatenate(list(sets))
