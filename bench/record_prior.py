"""Refit the weights that RecordCDM and Clustering have learnt across tables.

    python bench/record_prior.py DATA/records            # rewrite the two JSON files in src/
    python bench/record_prior.py DATA/records --judge    # score each table, left out of the fit

The fit's first look at a table uses the weights in force, so repeat it after a large change.
"""

import argparse
import json
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from cdm._core.forms.levels import TRAITS
from cdm._graph import rivals
from cdm._graph.copies import Copies
from cdm._graph.exclusion import exclusive
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.scope import Scope
from cdm._measures.records import survey as surveys
from cdm._measures.records.comparisons import fields_of
from cdm._measures.records.encoding import RecordRows, contents
from cdm._measures.records.task_prior import TaskPrior, match_rates
from cdm._tables.reading import read_records
from cdm._util.progress import silent

from record_tasks import generated_tasks, read_tasks, scores_without_labels, variants

SOURCE = Path(__file__).resolve().parents[1] / "src" / "cdm"
IMPORTANCE = {"whole": 4, "none": 2, "few duplicates": 2, "some columns": 0.5}
# Penalties. There are few tables and many pairs, so what depends on the table is held tightly, and
# the expert for fields most of all: looser, the tables of people score worse when left out.
OF_EXPERTS, OF_LINES = (1e-2, 1e-4), (1e-1, 1e-2, 1e-3, 5e-4)
# A pair's prior rises with the size of the classes, and falls with the matches that only one of its
# rows has. The loss on pairs undervalues both, since it does not see a chain form or a class split.
USUAL_RATES, OF_RATES = [3.5, 1.0, 0.0], 2e-2
USUAL_RIVALS, OF_RIVALS = [0.0, 0.0, 1.5, -1.5, 0.0, 0.5, -0.7, -2.5], 3e-3
# The experts divide by the redundancy of the fields, and a little against their wordiness.
USUAL_GATE = [10.0, -1.5, 0, 0, 0, 0, 0, 0]
# Few of the tables hold a numbered series, so its weight starts high enough to keep one apart.
USUAL_IN_SERIES, OF_SERIES = 7.0, 1e-3
# The share of the loss that is judged at even odds, which keeps the scores of strangers low.
AT_EVEN_ODDS = 0.1
MISLABELLED = 0.003
# A task's cost, in nats for each match, below which it matters little how much lower it is.
EASY = 0.05


@dataclass
class Lesson:
    """One task, surveyed. The arrays have the listed pairs, and then a sample of the others."""

    table: str
    importance: float
    graph: Graph
    description: np.ndarray
    traits: np.ndarray
    ceilings: np.ndarray
    same: np.ndarray
    counts: np.ndarray
    sources: np.ndarray | None

    @classmethod
    def of(cls, table, variant, task):
        rows = RecordRows.of(read_records(task.rows, "X"), "X")
        own_fields = fields_of(rows.cells, "auto")[0]
        values = [field.read(rows.cells) for field in own_fields]
        nothing = Knowledge(*np.full((2, rows.shape[0]), -1))
        kept = Copies.of(contents(values, rows.shape[0]), nothing).kept
        values = [own.of_rows(kept) for own in values]
        known = nothing.of_rows(kept)
        survey = surveys.Survey.of(
            own_fields, values, known, Scope.of(known, np.arange(len(kept))), (), 0, silent
        )[0]
        graph, some = survey.graph, np.arange(0, len(survey.sample), 10)
        compared = surveys.Compared.stacked([survey.mixture.listed, survey.sampled[some]])
        households = survey.overall.households
        same = np.equal(*task.entities[kept][graph.pairs].T)
        return cls(
            table,
            IMPORTANCE.get(variant, 1) * (0.5 if len(kept) < 100 else 1),
            graph,
            survey.description,
            survey.overall.of(compared, survey.guess.agreement.nats(compared))[1],
            np.where(households.hold(compared.levels), households.most_log_odds, np.inf),
            np.r_[same, np.zeros(len(some), bool)],
            np.r_[np.ones(len(same)), np.full(len(some), 10 * survey.sample_weight)],
            None if task.sources is None else task.sources[kept],
        )

    @cached_property
    def drawn(self):
        """Some pairs, most of them hard, and weights under which every task counts about alike."""
        n_matches, n_rows = self.same.sum(), self.graph.n_rows
        ranks = np.argsort(np.argsort(-self.traits[:, 0] - 4 * self.traits[:, 4])) + 1
        close = 500 / np.maximum(ranks, min(n_matches, n_rows) + 0.1 * n_rows)
        chances = np.minimum(400 * self.same / (n_matches + 1) + close + 100 / len(ranks), 1)
        pairs = np.flatnonzero(np.random.default_rng(0).random(len(ranks)) < chances)
        return pairs, self.counts[pairs] / chances[pairs]

    @property
    def size(self):
        return self.same.sum() + 0.1 * self.graph.n_rows + 10

    def guess(self, prior):
        """The log odds of the listed pairs, before the rates of matches move them."""
        weights, offset, knee = prior.for_table(self.description)
        line = self.traits[: len(self.graph)] @ weights + offset
        bent = np.minimum(line, 0) + knee * np.log1p(np.maximum(line, 0) / knee)
        return -np.logaddexp(-bent, -self.ceilings[: len(self.graph)])


def tensor(parts):
    return torch.as_tensor(np.concatenate(parts).astype(np.float32))


def cost(log_odds, same):
    right = torch.sigmoid(log_odds * (2 * same - 1))
    return -torch.log(MISLABELLED * same + 1e-5 + (1 - MISLABELLED) * right)


def over_tasks(costs, owners, lessons):
    """By the root of each task's cost, or the few with a noisy truth would decide everything."""
    each = torch.zeros(len(lessons)).index_add(0, owners, costs)
    return tensor([[own.importance for own in lessons]]) @ (each + EASY).sqrt() / len(lessons)


def minimise(parameters, loss):
    optimiser = torch.optim.LBFGS(parameters, max_iter=100, line_search_fn="strong_wolfe")

    def step():
        optimiser.zero_grad()
        (value := loss()).backward()
        return value

    optimiser.step(step)


def fit_experts(lessons):
    def of_drawn(values):
        return tensor(
            [np.broadcast_to(values(own), own.same.shape)[own.drawn[0]] for own in lessons]
        )

    traits = tensor([own.traits[own.drawn[0]] for own in lessons])
    same, ceilings = of_drawn(lambda own: own.same), of_drawn(lambda own: own.ceilings.clip(max=50))
    weights = tensor([own.drawn[1] for own in lessons])
    sizes, n_matches = of_drawn(lambda own: own.size), of_drawn(lambda own: own.same.sum() + 1)
    n_pairs = of_drawn(lambda own: own.graph.n_possible + 2)
    balanced = AT_EVEN_ODDS * weights * (n_matches > 4) / torch.where(same > 0, n_matches, n_pairs)
    owners = of_drawn(lambda own: [own is other for other in lessons].index(True)).long()
    descriptions = tensor([[own.description for own in lessons]])
    usual_table, usual_match = descriptions.mean(0), traits[same > 0].mean(0)
    tables = torch.column_stack([descriptions - usual_table, torch.ones(len(lessons))])
    traits = torch.column_stack([traits - usual_match, torch.ones(len(traits))])
    usual_lines = torch.zeros(4, tables.shape[1])
    usual_lines[0], usual_lines[3, -1] = torch.tensor(USUAL_GATE), 1.5
    # Where the fields can be trusted, their sum starts at face value.
    usual_experts = torch.tensor([[3.0] + [0.0] * (len(TRAITS) - 1), [0.5] * len(TRAITS)])
    free = torch.column_stack([usual_experts, torch.zeros(2)]).requires_grad_()
    lines = usual_lines.clone().requires_grad_()

    in_series = torch.tensor(USUAL_IN_SERIES, requires_grad=True)

    def experts():
        """No weight is negative, so more likeness never lowers a score."""
        return torch.column_stack([torch.nn.functional.softplus(free[:, :-1], 3), free[:, -1]])

    def loss():
        gate, log_scale, offset, log_knee = lines @ tables.T
        mixed = torch.column_stack([gate.sigmoid(), (-gate).sigmoid()]) @ experts()
        line = (traits * (log_scale.exp()[:, None] * mixed)[owners]).sum(1) + offset[owners]
        line = (
            line
            + in_series * descriptions[owners, -1] * traits[:, TRAITS.index("clashing numbers")]
        )
        knee = log_knee.exp()[owners]
        bent = line.clamp(max=0) + knee * torch.log1p(line.clamp(min=0) / knee)
        log_odds = -torch.logaddexp(-bent, -ceilings)
        even = log_odds - torch.log(n_matches / n_pairs)
        costs = weights / sizes * cost(log_odds, same) + balanced * cost(even, same)
        fit = over_tasks(costs, owners, lessons)
        penalty = torch.tensor(OF_LINES) @ ((lines - usual_lines) ** 2).sum(1)
        penalty = penalty + OF_SERIES * (in_series - USUAL_IN_SERIES) ** 2
        return (
            fit
            + penalty
            + torch.tensor(OF_EXPERTS) @ ((experts()[:, :-1] - usual_experts) ** 2).sum(1)
        )

    minimise([free, lines, in_series], loss)
    found = (
        own.detach().numpy().astype(float)
        for own in (usual_table, usual_match, experts(), lines, in_series)
    )
    return TaskPrior(*found, np.zeros(3))


def fit_line(cases, usual, penalty):
    """Weights on signs, whose sum adds to log odds. A case is those two for a lesson's pairs."""
    signs, starts, same, weights = [], [], [], []
    for lesson, own_signs, log_odds, allowed in cases:
        pairs, counts = lesson.drawn
        counts, pairs = counts[pairs < len(allowed)], pairs[pairs < len(allowed)]
        counts, pairs = counts[allowed[pairs]], pairs[allowed[pairs]]
        places = np.cumsum(allowed)[pairs] - 1
        signs.append(np.broadcast_to(own_signs, (len(log_odds), own_signs.shape[-1]))[places])
        starts.append(log_odds[places])
        same.append(lesson.same[pairs])
        weights.append(counts / lesson.size)
    owners = torch.arange(len(cases)).repeat_interleave(torch.tensor([*map(len, same)]))
    signs, starts, same, weights = map(tensor, (signs, starts, same, weights))
    line = (usual := torch.tensor(usual)).clone().requires_grad_()

    def loss():
        costs = weights * cost(starts + signs @ line, same)
        return (
            over_tasks(costs, owners, [own[0] for own in cases])
            + penalty * ((line - usual) ** 2).sum()
        )

    minimise([line], loss)
    return line.detach().numpy().astype(float)


def refit(lessons):
    prior = fit_experts(lessons)
    guesses = [own.guess(prior) for own in lessons]
    rates = [
        np.append(match_rates(own.graph, z), [1]) for own, z in zip(lessons, guesses, strict=True)
    ]
    everything = [np.ones(len(own), bool) for own in guesses]
    by_matches = fit_line(
        list(zip(lessons, rates, guesses, everything, strict=True)), USUAL_RATES, OF_RATES
    )
    alone, by_sources = [], []
    for lesson, guess, own, allowed in zip(lessons, guesses, rates, everything, strict=True):
        graph, log_odds = lesson.graph, guess + by_matches @ own
        alone.append((lesson, rivals.circumstances(graph, log_odds), log_odds, allowed))
        if lesson.sources is not None:
            across = np.not_equal(*lesson.sources[graph.pairs].T)
            graph = replace(graph.where(across), sources=lesson.sources)
            log_odds = exclusive(graph, log_odds[across])
            by_sources.append((lesson, rivals.circumstances(graph, log_odds), log_odds, across))
    weights = np.array(
        [
            fit_line(alone, USUAL_RIVALS, OF_RIVALS),
            fit_line(by_sources, [0.0] * len(USUAL_RIVALS), OF_RIVALS),
        ]
    )
    return replace(prior, by_matches=by_matches), weights


def judge(tasks, lessons):
    scores = []
    for name, task in tasks.items():
        prior, weights = refit([own for own in lessons if own.table != name])
        with (
            mock.patch.object(surveys, "task_prior", return_value=prior),
            mock.patch.object(rivals, "rival_weights", return_value=weights),
        ):
            scores.append(found := scores_without_labels(task))
        print(f"{name:22}", *(f"{key} {value:.3f} " for key, value in found.items()), flush=True)
    for key in dict.fromkeys(key for own in scores for key in own):
        print(f"mean of {key}: {np.mean([own[key] for own in scores if key in own]):.3f}")


def write(prior, weights):
    saved = {own.name: getattr(prior, own.name).round(3).tolist() for own in fields(prior)}
    lines = ",\n".join(f'  "{name}": {json.dumps(own)}' for name, own in saved.items())
    (SOURCE / "_measures/records/task_prior.json").write_text(f"{{\n{lines}\n}}\n")
    (SOURCE / "_graph/rivals.json").write_text(json.dumps(weights.round(3).tolist()) + "\n")


def lessons_of(tasks):
    every = (tasks | generated_tasks()).items()
    return [Lesson.of(name, *variant) for name, task in every for variant in variants(task)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of tables")
    parser.add_argument("--judge", action="store_true")
    parser.add_argument("--without", nargs="+", default=[], help="tables to leave out of the fit")
    arguments = parser.parse_args()
    tasks = {
        n: own for n, own in read_tasks(arguments.folder).items() if n not in arguments.without
    }
    lessons = lessons_of(tasks)
    if arguments.judge:
        judge(tasks, lessons)
    else:
        write(*refit(lessons))


if __name__ == "__main__":
    main()
