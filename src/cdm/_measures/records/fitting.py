"""A fit, in order: read, encode, find candidates, compare, weigh, and learn from the answers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from cdm._graph.copies import Copies
from cdm._graph.knowledge import Knowledge
from cdm._measures.records.answers import corrected
from cdm._measures.records.comparisons import fields_of
from cdm._measures.records.encoding import RecordRows, contents
from cdm._measures.records.fields import Field, Values
from cdm._measures.records.privacy import private_classes, public_rarities
from cdm._measures.records.rarity import Rarity
from cdm._measures.records.scorer import RecordScorer
from cdm._measures.records.survey import Survey
from cdm._util.columns import Columns
from cdm._util.memo import remembered
from cdm._util.progress import Advance
from cdm._util.types import Indices


@dataclass(frozen=True)
class Fit:
    scorer: RecordScorer
    ignored: dict[str, str]
    """Why, for each column that is."""
    n_duplicates: float
    private_classes: Indices
    """Of each row, by which to judge what a file may hold."""


@dataclass(frozen=True)
class _Study:
    """All that does not depend on the verdicts, and so can serve a fit with more of them."""

    copies: Copies
    survey: Survey
    private_classes: Indices
    rarities: tuple[Rarity, ...]

    @classmethod
    def of(
        cls,
        fields: list[Field],
        values: list[Values],
        known: Knowledge,
        seed: int,
        advance: Advance,
    ) -> Self:
        copies = Copies.of(contents(values, len(known.labels)), known)
        values = [own.of_rows(copies.kept) for own in values]
        survey = Survey.of(fields, values, copies.knowledge, seed, advance)
        private = private_classes(survey)
        return cls(copies, survey, private[copies.stand_ins], public_rarities(survey, private))


def fit_records(
    rows: RecordRows,
    comparisons: Any,
    knowledge: Knowledge,
    columns: Columns,
    seed: int,
    advance: Advance,
) -> Fit:
    fields, ignored = fields_of(rows.cells, comparisons)
    if not fields:
        found = ", ".join(f"{name!r} ({why})" for name, why in list(ignored.items())[:8])
        raise ValueError(
            f"X has no column to compare: {found}. Pass columns that describe the rows, or name "
            "a kind for one in comparisons."
        )
    values, n_rows = [field.read(rows.cells) for field in fields], rows.shape[0]
    known = Knowledge(knowledge.labels, knowledge.sources)
    study = remembered(
        n_rows,
        (fields, values, known, seed),
        partial(_Study.of, fields, values, known, seed, advance),
    )
    survey, stand_ins = study.survey, study.copies.stand_ins
    overall = corrected(survey, stand_ins[knowledge.pairs], knowledge.same, seed)

    graph, answers = survey.graph, survey.mixture.answers
    log_odds = overall.of(survey.mixture.listed, survey.guess.nats)[0]
    chances = np.where(np.isnan(answers), expit(log_odds), answers)
    prior = float((chances.sum() + 1) / (graph.n_possible + 4))
    overall = replace(overall, prior_log_odds=float(logit(prior)))
    # The share of the fields' nats that is left in the score of a typical match.
    nats = chances @ survey.guess.nats.sum(axis=1) + 10
    trust = (chances @ (log_odds - overall.prior_log_odds) + 10) / max(nats, 1)
    scorer = RecordScorer(
        tuple(fields),
        study.rarities,
        survey.relevance,
        survey.guess.agreement,
        overall,
        float(np.clip(trust, 0.05, 1)),
        float(chances.sum() / graph.n_rows),
        columns=columns,
        prior=prior,
    )
    # Each row's likely matches, with their copies, share one class with it.
    counts, likely = np.bincount(stand_ins), graph.matrix((chances > 0.5).astype(np.float64))
    sizes = np.where(np.diff(likely.indptr) > 0, counts + likely @ counts, 1)
    return Fit(scorer, ignored, float(n_rows - (counts / sizes).sum()), study.private_classes)
