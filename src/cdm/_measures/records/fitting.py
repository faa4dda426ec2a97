"""A fit, in order: read, encode, find candidates, compare, weigh, and learn from the answers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from cdm._graph.copies import Copies
from cdm._graph.knowledge import Knowledge
from cdm._graph.scope import Scope
from cdm._measures.records.answers import corrected
from cdm._measures.records.comparisons import fields_of
from cdm._measures.records.encoding import RecordRows, contents
from cdm._measures.records.fields import Field, Values
from cdm._measures.records.rarity import Rarity, rarities_of
from cdm._measures.records.scorer import RecordScorer
from cdm._measures.records.survey import Overview, Survey
from cdm._util.columns import Columns
from cdm._util.memo import remembered
from cdm._util.progress import Advance, stage
from cdm._util.types import Indices

# A study takes a few kilobytes a row, which beyond this many is more than a quick refit is worth.
_MOST_ROWS_KEPT = 200_000


@dataclass(frozen=True)
class Fit:
    scorer: RecordScorer
    ignored: dict[str, str]
    """Why, for each column that is."""
    n_duplicates: float
    private_classes: Indices
    """Of each row, by which to judge what a file may hold."""
    missed: float | None
    """The share of the matches that blocking is expected to miss, if it was used."""


@dataclass(frozen=True)
class Excerpt:
    """The rows are part of a larger table: some seeds, their nearest rows there, and any others."""

    seeds: Indices
    population: int
    rarities: tuple[Rarity, ...] = ()
    """Of each field in the whole table, once those have been counted."""


@dataclass(frozen=True)
class _Study:
    """All that does not depend on the verdicts, and so can serve a fit with more of them."""

    copies: Copies
    survey: Survey
    overview: Overview
    rarities: tuple[Rarity, ...]
    """Without what is rare among the overview's classes."""

    @classmethod
    def of(
        cls,
        fields: list[Field],
        values: list[Values],
        known: Knowledge,
        excerpt: Excerpt | None,
        seed: int,
        advance: Advance,
    ) -> Self:
        copies = Copies.of(contents(values, len(known.labels)), known)
        values, known = [own.of_rows(copies.kept) for own in values], copies.knowledge
        scope = Scope.of(known)
        if excerpt:
            scope = Scope.of(known, np.unique(copies.stand_ins[excerpt.seeds]), excerpt.population)
        given = excerpt.rarities if excerpt else ()
        survey, overview = Survey.of(fields, values, known, scope, given, seed, advance)
        rarities = survey.encoder.rarities
        if scope.is_whole:
            strict = rarities_of(survey.censuses, overview.classes)
            rarities = list(map(Rarity.within, rarities, strict))
        return cls(copies, survey, overview, tuple(rarities))


def fit_records(
    rows: RecordRows,
    comparisons: Any,
    knowledge: Knowledge,
    columns: Columns,
    seed: int,
    advance: Advance,
    excerpt: Excerpt | None = None,
) -> Fit:
    stage(advance, "reading")
    fields, ignored = fields_of(rows.cells, comparisons)
    if not fields:
        found = ", ".join(f"{name!r} ({why})" for name, why in list(ignored.items())[:8])
        raise ValueError(
            f"X has no column to compare: {found}. Pass columns that describe the rows, or name "
            "a kind for one in comparisons."
        )
    values, n_rows = [field.read(rows.cells) for field in fields], rows.shape[0]
    known = Knowledge(knowledge.labels, knowledge.sources)
    inputs = fields, values, known, excerpt, seed
    studied = partial(_Study.of, *inputs, advance)
    study = remembered(inputs, studied) if n_rows <= _MOST_ROWS_KEPT else studied()
    survey, stand_ins = study.survey, study.copies.stand_ins
    overall = corrected(survey, stand_ins[knowledge.pairs], knowledge.same, seed)

    graph, scope, answers = survey.graph, survey.scope, survey.mixture.answers
    log_odds = overall.of(survey.mixture.listed, survey.guess.nats)[0]
    chances = np.where(np.isnan(answers), expit(log_odds), answers)
    prior = float((chances.sum() + 1) / (scope.n_possible + 4))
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
        float(chances.sum() / scope.n_rows),
        study.overview.search_weights,
        study.overview.blocking,
        columns=columns,
        prior=prior,
    )
    # Each row's likely matches, with their copies, share one class with it.
    counts, likely = np.bincount(stand_ins), graph.matrix((chances > 0.5).astype(np.float64))
    sizes = np.where(np.diff(likely.indptr) > 0, counts + likely @ counts, 1)
    n_classes = (counts / sizes)[scope.seeds].mean() * graph.n_rows
    return Fit(
        scorer,
        ignored,
        float(n_rows - n_classes),
        study.overview.classes[stand_ins],
        study.overview.missed,
    )
