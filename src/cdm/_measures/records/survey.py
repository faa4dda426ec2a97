"""A table's likely pairs, what its fields say of them, and the classes that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.special import expit

from cdm._core.forms.levels import TRAITS, Levels
from cdm._core.rows.hashed import factorised
from cdm._core.text.comparators import SUMS
from cdm._core.text.records import Records
from cdm._engine.scores import Compiled
from cdm._graph.blocking import Agreeing, Blocking
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import average_linkage, mean_links
from cdm._graph.neighbours import neighbour_graph, pairs_beyond
from cdm._graph.rivals import best_cut, in_context
from cdm._graph.scope import Scope, drawn
from cdm._measures.records.agreement import Compared
from cdm._measures.records.candidates import Finder
from cdm._measures.records.em import Guess, Mixture
from cdm._measures.records.encoding import Encoder, contents
from cdm._measures.records.fields import Field, Values
from cdm._measures.records.levels import EQUAL, MISSING, N_LEVELS, UNLIKE
from cdm._measures.records.overall import Overall
from cdm._measures.records.privacy import BENEFIT_OF_THE_DOUBT, private_classes
from cdm._measures.records.rarity import Census, Rarity, rarities_of, value_chances
from cdm._measures.records.task_prior import described, match_rates, task_prior
from cdm._util.progress import Advance, silent, stage
from cdm._util.types import FLOAT64, Doubles, Floats, Indices

# They give the rates of the common levels among strangers. The listed pairs give the rare ones'.
_RANDOM_PAIRS = 20_000
# A text of this many words counts half in the whole record. Longer ones are mostly boilerplate.
_PROSE = 12
_PARTS_OF_A_VECTOR = 4
# How far a pair's answer is expected to follow the link of its clusters rather than its own odds.
_SHARE_OF_CLUSTERS = 0.75
# With fewer classes, a rare word weighs as it would among this many.
_LEAST_CLASSES_FOR_THE_UNIT = 500
# Rules are chosen on so many pairs and fields, and on imagined matches that are worth a few.
_PAIRS_FOR_BLOCKING, _FIELDS_FOR_BLOCKING, _IMAGINED, _WORTH_OF_IMAGINED = 12_000, 9, 500, 20
# They are chosen for a table of at least this size, so that a measure can serve a larger one.
_LEAST_ROWS_FOR_BLOCKING = 60_000


@dataclass(frozen=True)
class Overview:
    """Of all the rows, also where the survey has only a sample's pairs."""

    classes: Indices
    """Joined wherever there is doubt, to judge what a file may hold."""
    search_weights: Doubles
    blocking: Blocking
    missed: float | None
    """The share of the matches, if blocking was used."""


@dataclass(frozen=True)
class Survey:
    fields: Sequence[Field]
    censuses: Sequence[Census]
    knowledge: Knowledge
    encoder: Encoder
    relevance: Doubles
    """Of each field to the whole record, from 0 to 1."""
    mixture: Mixture
    guess: Guess
    sample: Graph
    """Of the pairs that are not listed."""
    sampled: Compared
    sample_weight: float

    @classmethod
    def of(
        cls,
        fields: Sequence[Field],
        values: Sequence[Values],
        knowledge: Knowledge,
        scope: Scope,
        rarities: Sequence[Rarity],
        seed: int,
        advance: Advance,
    ) -> tuple["Survey", Overview]:
        """Twice: how rare a word is depends on the classes, which depend on the words.

        Any ``rarities`` that are given are not counted again.
        """
        censuses, n_rows = [Census(own) for own in values], len(knowledge.labels)
        hashes = contents(values, n_rows)
        copies = factorised(hashes)[0]
        alone = np.bincount(knowledge.units)[knowledge.units] == 1
        classes = np.where(alone & (knowledge.labels < 0), n_rows + copies, knowledge.units)
        brevity = 1 / (1 + (_mean_words(fields, values) / _PROSE) ** 2)
        brevity /= brevity.max(initial=0)

        def counted(classes: Indices) -> Encoder:
            stage(advance, "counting values")
            n_classes = int(np.count_nonzero(np.bincount(classes)))
            n_classes = max((own.of_values.n_classes for own in rarities), default=n_classes)
            unit = float(np.log(2 * max(n_classes, _LEAST_CLASSES_FOR_THE_UNIT)))
            return Encoder(fields, values, rarities or rarities_of(censuses, classes), unit)

        def looked_at(
            graph: Graph, encoder: Encoder, relevance: Doubles, records: Records | None
        ) -> Survey:
            sample = graph.unlisted_sample(_RANDOM_PAIRS, seed, scope.seeds)[0]
            weight = max(scope.n_possible - len(graph), 0) / max(len(sample), 1)
            records = records or encoder.records(np.vstack([graph.pairs, sample.pairs]))
            both = encoder.comparer(records, relevance)
            stage(advance, "comparing", len(graph) + len(sample), "pair")
            listed, sampled = (Compared.of(both, own.pairs, advance) for own in (graph, sample))
            stage(advance, "weighing the fields")
            answers = knowledge.answers(graph)
            mixture = Mixture(fields, graph, scope, listed, weight * sampled.counts(), answers)
            known = fields, censuses, knowledge, encoder, relevance
            return cls(*known, mixture, mixture.first_guess(), sample, sampled, weight)

        encoder = counted(classes)
        finder = Finder(encoder.records(), hashes, fields, brevity)
        stage(advance, "finding candidates", len(scope.seeds))
        nearest = partial(finder.within, advance=advance)
        graph = neighbour_graph(nearest, knowledge.sources, scope.seeds)
        graph = graph.joined(scope.of_graph(knowledge.listed()))[0]
        first = looked_at(graph, encoder, brevity, finder.entries)._improved(recount=True)
        relevance, overview = brevity * first._reliability(), None
        if scope.is_whole:
            classes = first.classes(first.log_odds)
            graph = graph.joined(pairs_beyond(nearest, graph, classes))[0]
        else:
            overview = first._overview_by_blocking(finder, advance)
            classes = overview.classes
        del first, nearest, finder
        final = looked_at(graph, counted(classes), relevance, None)._improved(recount=False)
        return final, overview or final._overview(brevity)

    def _overview(self, search_weights: Doubles) -> Overview:
        classes, records = self.classes(self.log_odds, BENEFIT_OF_THE_DOUBT), self.encoder.records()
        classes = private_classes(classes, self.graph, records, self.knowledge.labels)
        return Overview(classes, search_weights, self._blocking(), None)

    def _overview_by_blocking(self, finder: Finder, advance: Advance) -> Overview:
        known, blocking = self.knowledge, self._blocking()
        graph = finder.with_blocking(blocking).blocked(known.sources, advance)
        # Of the matches that a search found for the seeds. Half a miss allows for a small sample.
        likely = expit(self.log_odds)
        missed = float((likely @ ~graph.holds(self.graph) + 0.5) / (likely.sum() + 1))
        stage(advance, "comparing", len(graph), "pair")
        form = Levels(
            self.encoder.comparer(finder.entries, self.relevance),
            self.guess.agreement.evidence,
            self.overall,
        )
        margins = Compiled(form, FLOAT64).at(graph.pairs, advance)
        margins += self.overall.prior_log_odds + BENEFIT_OF_THE_DOUBT
        stage(advance, "linking")
        classes = average_linkage(graph, margins, known.units, known.marks)
        classes = private_classes(classes, graph, finder.entries, known.labels)
        return Overview(classes, finder.relevance, blocking, missed)

    def _blocking(self) -> Blocking:
        """From some of the listed pairs, and from matches drawn at the rates of agreement."""
        rng, scope, listed = np.random.default_rng(0), self.scope, self.mixture.listed
        same, different = (
            self.guess.agreement.same[:, EQUAL],
            self.guess.agreement.different[:, EQUAL],
        )
        likely = np.where(
            np.isnan(self.mixture.answers), expit(self.log_odds), self.mixture.answers
        )
        kept, chances = drawn(likely + 0.02, _PAIRS_FOR_BLOCKING, rng)
        present = np.array([np.mean(own.values.codes[scope.seeds] >= 0) for own in self.censuses])
        imagined = rng.random((_IMAGINED, len(same))) < same * present**2
        pairs = Agreeing(
            np.vstack([listed.levels[kept] == EQUAL, imagined]),
            np.vstack([listed.chances[kept], np.tile(different, (_IMAGINED, 1))]),
            np.r_[likely[kept] / chances, np.full(_IMAGINED, _WORTH_OF_IMAGINED / _IMAGINED)],
            np.r_[1 / chances / scope.n_rows, np.zeros(_IMAGINED)],
        )
        telling = np.argsort(same * present * np.log(different), kind="stable")[
            :_FIELDS_FOR_BLOCKING
        ]
        return Blocking.of(pairs, np.sort(telling), max(scope.population, _LEAST_ROWS_FOR_BLOCKING))

    @property
    def scope(self) -> Scope:
        return self.mixture.scope

    @property
    def graph(self) -> Graph:
        return self.mixture.graph

    def compared(self, pairs: Indices) -> Compared:
        both = self.encoder.comparer(self.encoder.records(pairs), self.relevance)
        return Compared.of(both, pairs, silent)

    def classes(self, log_odds: Floats, leaning: float = 0.0) -> Indices:
        log_odds = in_context(self.graph, log_odds)
        log_odds += leaning - best_cut(self.graph, log_odds)
        return average_linkage(self.graph, log_odds, self.knowledge.units, self.knowledge.marks)

    @cached_property
    def log_odds(self) -> Doubles:
        """Of the listed pairs, before any answer is learnt from."""
        return self.overall.of(self.mixture.listed, self.guess.nats)[0]

    @cached_property
    def _context(self) -> Doubles:
        own = in_context(self.graph, self.log_odds)
        linked = mean_links(self.graph.pairs, own, self.classes(self.log_odds))
        return np.asarray(own + _SHARE_OF_CLUSTERS * (linked - own) - self.log_odds)

    def context_of(self, pairs: Indices) -> Doubles:
        """What the other rows add to the log odds of these pairs, or 0 if they are not listed."""
        if not len(pairs) or not len(self.graph):
            return np.zeros(len(pairs))
        keys = pairs.min(axis=1) * self.graph.n_rows + pairs.max(axis=1)
        places = self.graph.keys.searchsorted(keys).clip(max=len(self.graph) - 1)
        return np.where(self.graph.keys[places] == keys, self._context[places], 0)

    def _improved(self, recount: bool) -> Self:
        """By EM. A value seems common until its rows are seen to be of one class."""
        guess, listed, known = self.guess, self.mixture.listed, self.knowledge
        for _ in range(2):
            guess = self.mixture.improved(guess, dependence=False)
            if recount and self.scope.is_whole:
                classes = average_linkage(self.graph, guess.log_odds, known.units, known.marks)
                for place, census in enumerate(self.censuses):
                    agree = listed.levels[:, place] < UNLIKE
                    chances = value_chances(census.of_values(classes), census.values)
                    of_ends = chances[census.values.codes[self.graph.pairs[agree]]]
                    listed.chances[agree, place] = of_ends.max(axis=1)
            guess = self.mixture.improved(guess, dependence=True)
        return replace(self, guess=self.mixture.improved(guess, dependence=False))

    def _reliability(self) -> Doubles:
        """How much more alike each field is in matches than by chance; 1 from four fifths up."""
        listed, sampled, chances = self.mixture.listed, self.sampled, self.guess.chances
        usual = sampled.likeness.sum(axis=0) / ((sampled.levels != MISSING).sum(axis=0) + 10)
        imagined = 5 + self.scope.n_rows / 200
        of_matches = chances @ listed.likeness + 0.8 * imagined
        of_matches /= chances @ (listed.levels != MISSING) + imagined
        return np.asarray(np.clip(1.25 * (of_matches - usual) / (1 - usual), 0, 1))

    @cached_property
    def _nats_of_cells(self) -> tuple[Doubles, Doubles]:
        """For each field, as far as it is relevant: the mean over all rows, and over its cells."""
        totals, counts = np.zeros((2, len(self.fields)))
        for place, (census, rarity) in enumerate(
            zip(self.censuses, self.encoder.rarities, strict=True)
        ):
            chances = value_chances(rarity.of_values, census.values)
            totals[place] = -np.log(chances) @ census.values.counts
            counts[place] = census.values.counts.sum()
        totals = np.maximum(totals, 0) * self.relevance
        return totals / self.graph.n_rows, totals / np.maximum(counts, 1)

    @cached_property
    def description(self) -> Doubles:
        found, lost = (self.mixture.listed.sums[..., SUMS[own]] for own in ("found", "lost"))
        coverage = (found / (found + lost + 0.05 * self.encoder.unit)).mean(axis=1)
        words = _mean_words(self.fields, [own.values for own in self.censuses])
        clashes = self.mixture.listed.sums[..., SUMS["lost numbers"]].min(axis=1)
        # The many numbers of a vector vouch for each other, as several fields do.
        parts = [_PARTS_OF_A_VECTOR if own.kind == "vector" else 1 for own in self.fields]
        nats, words = (np.repeat(own, parts) for own in (self._nats_of_cells[0], words))
        return described(self.graph, self.scope, coverage, clashes, nats, words)

    @cached_property
    def overall(self) -> Overall:
        """As the prior over tasks has it for such a table, before any answer is learnt from."""
        prior, shares = task_prior(), self._nats_of_cells[1] ** 2
        shift = float(np.log(self.scope.population + 30))
        overall = Overall(
            self.encoder.unit,
            shift,
            shares / (shares.sum() + 1e-9),
            np.array([field.kind == "key" for field in self.fields], bool),
            self.mixture.households,
            *prior.for_table(self.description),
            np.zeros(len(TRAITS)),
            np.zeros((len(self.fields), N_LEVELS + 2)),
            prior_log_odds=-shift,
        )
        log_odds = overall.of(self.mixture.listed, self.guess.nats)[0]
        rates = match_rates(self.graph, log_odds, self.scope.seeds)
        return replace(overall, lift=float(prior.by_matches @ np.append(rates, [1])))


def _mean_words(fields: Sequence[Field], values: Sequence[Values]) -> Doubles:
    words = np.ones(len(fields))
    for place, (field, own) in enumerate(zip(fields, values, strict=True)):
        if field.kind == "text" and own.counts.any():
            words[place] = np.average(np.diff(own.word_starts), weights=own.counts)
    return words
