"""Calls of a few rows to a scorer, at the core's desks. None means: take the general way."""

import math

import numpy as np

from cdm._base.scorer import Scorer
from cdm._core import isa
from cdm._core.desk.desk import Desk
from cdm._core.desk.intake import Intake, few_rows
from cdm._engine.bilinear import LONGEST_FLOAT32_VECTOR, lone_scores, lone_term
from cdm._engine.compiled import once
from cdm._engine.desks import new_desk
from cdm._engine.items import Items
from cdm._engine.partitions.lists import Lists
from cdm._engine.scores import Scores
from cdm._util.types import FLOAT32, FLOAT64, Floats, FloatType, Indices, Rows


def has_desks(scorer: Scorer) -> bool:
    # Without the names that it was fitted on, rows need a warning.
    return scorer.columns.names is None and scorer.embedding_for_rows() is not None


def desk_for(
    scorer: Scorer, scores: Scores, sizes: Indices, lists: Lists | None = None
) -> Desk | None:
    """For its scores against entries of these distinct sizes, as `new_desk` takes them."""
    are_rows = sizes.tolist() == [1]
    embedding = scorer.embedding_for_rows() if are_rows else scorer.embedding(sizes)
    if not (embedding and (plain := lone_scores(scores))):
        return None
    nothing = _no_items(scorer, scores.dtype)
    raw = once(scorer, "term", lambda: lone_term(scorer.raw_scores(nothing, nothing, FLOAT64)))
    weights = raw.query_weights if raw else None
    intake = Intake(
        embedding.features,
        embedding.biases,
        embedding.depth,
        embedding.rounds_first,
        np.ones(embedding.depth) if weights is None else np.square(weights),
        LONGEST_FLOAT32_VECTOR / math.sqrt(scorer.gain),
        scores.dtype,
        *(usual.guard() if (usual := scorer.usual_of_rows) else ()),
    )
    return new_desk(intake, scores, plain, lists)


def _no_items(scorer: Scorer, dtype: FloatType) -> Items:
    def encode() -> Items:
        embedding = scorer.embedding_for_rows()
        assert embedding
        return scorer.encode(scorer.check(np.empty((0, embedding.features.depth)), "X"), dtype)

    return once(scorer, ("no items", dtype), encode)


def small_similarity(scorer: Scorer, X: Rows, Y: Rows | None) -> Floats | None:
    if (left := few_rows(X)) is None or (right := left if Y is None else few_rows(Y)) is None:
        return None
    narrow = left.itemsize == right.itemsize == 4
    idle: list[Desk] = once(scorer, (narrow, isa.current()), list)
    try:
        desk = idle.pop()
    except IndexError:
        if not (made := _desk_for_pairs(scorer, FLOAT32 if narrow else FLOAT64)):
            return None
        desk = made
    scores = desk.between(left, right)
    idle.append(desk)
    return scores


def _desk_for_pairs(scorer: Scorer, dtype: FloatType) -> Desk | None:
    if not has_desks(scorer):
        return None
    nothing = _no_items(scorer, dtype)
    return desk_for(scorer, scorer.scores(nothing, nothing, dtype), np.ones(1, np.int64))
