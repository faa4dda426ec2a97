"""A fit, in order: read, encode, find candidates, compare, weigh, and learn from the answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from cdm._graph.copies import Copies
from cdm._graph.knowledge import Knowledge
from cdm._measures.records.answers import corrected
from cdm._measures.records.comparisons import fields_of
from cdm._measures.records.encoding import RecordRows, contents
from cdm._measures.records.rarity import Rarity
from cdm._measures.records.scorer import RecordScorer
from cdm._measures.records.survey import Survey
from cdm._util.columns import Columns
from cdm._util.progress import Advance
from cdm._util.types import Indices

# For privacy, rows count as one class from these log odds below even. One person's rows that the
# fit has not quite joined must not pass for five people.
_BENEFIT_OF_THE_DOUBT = 2.5


@dataclass(frozen=True)
class Fit:
    scorer: RecordScorer
    ignored: dict[str, str]
    """Why, for each column that is."""
    classes: Indices
    """Of each row, as known or guessed."""
    private_classes: Indices
    """Coarser ones, by which to judge what a file may hold."""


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
    values = [field.read(rows.cells) for field in fields]
    copies = Copies.of(contents(values, rows.shape[0]), knowledge)
    values = [own.of_rows(copies.kept) for own in values]
    survey = Survey.of(fields, values, copies.knowledge, seed, advance)

    overall, graph, answers = corrected(survey, seed), survey.graph, survey.mixture.answers
    log_odds = overall.of(survey.mixture.listed, survey.guess.nats)[0]
    chances = np.where(np.isnan(answers), expit(log_odds), answers)
    prior = float((chances.sum() + 1) / (graph.n_possible + 4))
    overall = replace(overall, prior_log_odds=float(logit(prior)))
    classes, private = (survey.classes(log_odds, own) for own in (0, _BENEFIT_OF_THE_DOUBT))
    rarities = (
        _within(rarity, census.rarity(private))
        for rarity, census in zip(survey.rarities, survey.censuses, strict=True)
    )
    # The share of the fields' nats that is left in the score of a typical match.
    nats = chances @ survey.guess.nats.sum(axis=1) + 10
    trust = (chances @ (log_odds - overall.prior_log_odds) + 10) / max(nats, 1)
    scorer = RecordScorer(
        tuple(fields),
        tuple(rarities),
        survey.relevance,
        survey.guess.agreement,
        overall,
        float(np.clip(trust, 0.05, 1)),
        float(chances.sum() / graph.n_rows),
        columns=columns,
        prior=prior,
    )
    return Fit(scorer, ignored, copies.spread(classes), private[copies.stand_ins])


def _within(rarity: Rarity, private: Rarity) -> Rarity:
    return Rarity(
        rarity.of_values.within(private.of_values), rarity.of_words.within(private.of_words)
    )
