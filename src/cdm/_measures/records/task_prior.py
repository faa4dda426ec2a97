"""What many tables have taught about the next one: a prior over tasks, in Minka's sense.

Where several fields could each single out a row, their evidence decides. In a table that is mostly
one text, no field can vouch for another, and the words of the whole record must. The weights move
smoothly between those two, by what the table is like. ``bench/record_prior.py`` fits them.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from scipy.special import expit

from cdm._core.forms.levels import TRAITS
from cdm._graph.graph import Graph
from cdm._graph.scope import Scope
from cdm._util.types import Doubles, Floats, Indices

# Beyond this many rows, near misses seem to grow no more common for each row.
_MOST_ROWS = 3000
_MOST_WORDS = 12


@dataclass(frozen=True)
class TaskPrior:
    usual_table: Doubles
    usual_match: Doubles
    """The mean description of a table, and the mean traits of a match."""
    experts: Doubles
    """``(2, traits + 1)``: weights and an offset for tables of fields, and for tables of text."""
    lines: Doubles
    """``(4, description + 1)``: for the first expert's log odds, log scale, offset, log knee."""
    in_series: Doubles
    """What a clash of numbers weighs more if all close pairs have one, as in a numbered series."""
    by_matches: Doubles
    """Weights on `match_rates`, and an offset."""

    def for_table(self, description: Doubles) -> tuple[Doubles, float, float]:
        """The weights of the traits, an offset and a knee."""
        gate, log_scale, offset, log_knee = self.lines @ np.append(
            description - self.usual_table, [1]
        )
        mixed = np.exp(log_scale) * (np.array([expit(gate), expit(-gate)]) @ self.experts)
        mixed[TRAITS.index("clashing numbers")] += self.in_series * description[-1]
        offset += mixed[-1] - mixed[:-1] @ self.usual_match
        return mixed[:-1], float(offset), float(np.exp(log_knee))


@cache
def task_prior() -> TaskPrior:
    saved = json.loads(files(__package__).joinpath("task_prior.json").read_text("utf-8"))
    return TaskPrior(**{name: np.array(own) for name, own in saved.items()})


def described(
    graph: Graph, scope: Scope, likeness: Floats, clashes: Floats, nats: Doubles, words: Doubles
) -> Doubles:
    """A table, by its pairs' likeness and clashes of numbers, and its fields' nats and words."""
    redundancy = (nats.sum() - nats.max(initial=0)) / np.log(scope.population + 10)
    wordiness = (words.clip(1, _MOST_WORDS) @ nats + 1e-9) / (nats.sum() + 1e-9)
    size = np.log(np.clip(scope.population, 10, _MOST_ROWS))
    crowding = [2 * own[scope.seeds].mean() for own in graph.ranked(likeness, (0, 2, 7), 0)]
    close = likeness**4
    series = (close @ np.minimum(clashes, 1) / (close.sum() + 3)) ** 2
    return np.array([np.tanh(redundancy / 1.5), np.log(wordiness) / 2, size / 4, *crowding, series])


def match_rates(graph: Graph, log_odds: Floats, rows: Indices | None = None) -> Doubles:
    """In logs: how large the classes seem, and the share of the rows that seem to have a match."""
    matches = graph.per_row(expit(log_odds))[slice(None) if rows is None else rows]
    matched = np.minimum(matches, 1).sum()
    size = (1 + (matches.sum() + 1) / (matched + 1)) / 2
    return np.asarray(np.log([size, (matched + 2) / (len(matches) + 10) + 0.01]) / 2)
