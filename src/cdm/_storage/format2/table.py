"""A table's measure: a weighted sum whose first part compares the whole record as one string."""

from typing import Any

from cdm._measures.compose.fused.scorer import FusedScorer


class TableScorer(FusedScorer):
    @property
    def needs_calibration(self) -> bool:
        return False

    def takes_gaps(self, place: int) -> bool:
        return place == 0


def fused(guide: int | None, **fields: Any) -> FusedScorer:
    """From version 1 of the record "fused". Only a table's had a guide."""
    return (FusedScorer if guide is None else TableScorer)(**fields)
