"""What a fit found, for people to read."""

import numpy as np

from cdm._graph.knowledge import Knowledge
from cdm._measures.records.fitting import Fit
from cdm._measures.records.levels import MISSING
from cdm._measures.records.scorer import RecordScorer
from cdm._util.tabulate import tabulated
from cdm._util.types import Doubles


def field_weights(scorer: RecordScorer) -> Doubles:
    """The nats that each field gives a typical match, by itself."""
    same, different = scorer.agreement.same[:, :MISSING], scorer.agreement.different[:, :MISSING]
    return np.asarray(scorer.trust * (same * np.log(same / different)).sum(axis=1))


def summary_of(fit: Fit, knowledge: Knowledge) -> str:
    n_rows, n_duplicates = len(knowledge.labels), round(fit.n_duplicates)
    counts = {"labelled rows": int((knowledge.labels >= 0).sum()), "answers": len(knowledge.same)}
    given = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    lines = [("column", "kind", "weight", "taken as missing")]
    for field, weight in zip(fit.scorer.fields, field_weights(fit.scorer), strict=True):
        blanks = dict.fromkeys(text for own in field.placeholders for text in own)
        lines.append((field.name, field.kind, f"{weight:.1f}", ", ".join(map(repr, blanks))))
    lines += [(name, why, "ignored", "") for name, why in fit.ignored.items()]
    missed = ""
    if fit.missed is not None:
        missed = (
            f"\nBlocking misses about {fit.missed:.2%} of the matches, by a sample of the rows."
        )
    return (
        f"Learnt from {n_rows:,} rows with {given or 'no labels'}. About {n_duplicates:,} "
        f"of them ({n_duplicates / n_rows:.1%}) are duplicates of another.{missed}\n"
        + tabulated(lines)
    )
