"""A fused score, taken apart."""

from typing import Any

import numpy as np

from cdm._measures.compose.fused.scorer import FusedScorer
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Doubles, Rows
from cdm._util.validation import check_pairs


def contributions_of(
    scorer: FusedScorer, X: Rows, Y: Rows | None, pairs: Any
) -> dict[str, Doubles]:
    """Each part's term, and as "overall" whatever else makes up the similarity."""
    queries = scorer.items_of(scorer.checked(X, "X"), FLOAT64)
    entries = queries if Y is None else scorer.items_of(scorer.checked(Y, "Y"), FLOAT64)
    shape = len(queries), len(entries)
    listed = (
        np.indices(shape).reshape(2, -1).T.copy() if pairs is None else check_pairs(pairs, shape)
    )
    parts = scorer.sum_of_parts(queries, entries, FLOAT64)
    scale = scorer.calibration.scales[0, 0] if scorer.calibration else 1
    terms = {name: scale * parts.part_at(place, listed) for place, name in enumerate(scorer.names)}
    rest = scorer.scores(queries, entries, FLOAT64).at(listed, silent) - sum(terms.values())
    terms["overall"] = terms.get("overall", 0) + rest
    return {name: term.reshape(shape if pairs is None else -1) for name, term in terms.items()}
