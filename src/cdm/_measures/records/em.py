"""Learning the model of agreement from pairs of which few or none are labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from cdm._core.rows.dependence import together
from cdm._graph.exclusion import exclusive
from cdm._graph.graph import Graph
from cdm._graph.scope import Scope
from cdm._measures.records.agreement import Agreement, Compared
from cdm._measures.records.fields import Field
from cdm._measures.records.households import Households
from cdm._measures.records.levels import (
    EQUAL,
    FIRST_GRADE,
    MISSING,
    N_LEVELS,
    UNLIKE,
    prior_rates,
    shares,
)
from cdm._util.types import Array, Doubles, Floats

# The imagined matches behind the prior rates: a few, and one for every fifty rows, since wrong
# guesses grow with the table. Fewer let EM drift towards families of similar rows.
_IMAGINED_MATCHES, _IMAGINED_A_ROW = 20, 0.02
_IMAGINED_STRANGERS = 300
# Two levels must come together in more strangers than this before they are taken to depend.
_FEW = 10
# So many matches are rejected by their other fields, for each that is not, as after a move. With
# none, they make the very fields that they agree in seem to depend on each other. Twice as
# many hide some true dependence.
_ODD_MATCHES = 0.05
# The other fields vouch for a pair if they come within about these nats of a match by themselves.
_VOUCHING = 3
# A level is telling if matches show it this many times as often as strangers. A field is noise as
# far as its telling levels are rarer than this share where the other fields agree.
_TELLING, _LEAST_AGREEING = 20, 0.15
# Such a field has values that fewer other rows than this share, on average.
_MOST_SHARING = 1
# EM takes a table to have at least this many matches a row. From none, it could never find any.
_LEAST_A_ROW = 0.01
# The table of dependence grows as the square of the fields that it links.
_MOST_LINKED = 24


@dataclass(frozen=True)
class Guess:
    agreement: Agreement
    nats: Floats
    """``(pairs, fields)``"""
    log_odds: Doubles
    chances: Doubles
    """That each pair is a match, with what is known of it."""


@dataclass(frozen=True)
class Mixture:
    """Matches and strangers among the listed pairs. All other pairs are strangers."""

    fields: Sequence[Field]
    graph: Graph
    scope: Scope
    listed: Compared
    unlisted: Doubles
    """``(fields, levels)``: about how many of the other pairs are at each level."""
    answers: Floats
    """For each listed pair 1, 0, or NaN if it is not known."""

    @cached_property
    def totals(self) -> Doubles:
        return self.listed.counts() + self.unlisted

    @cached_property
    def _plain(self) -> tuple[Doubles, Doubles]:
        """The rates of matches and of strangers, before anything is known of which are which."""
        same, different = prior_rates(self.fields)
        different = shares(self.totals[:, :MISSING] + _IMAGINED_STRANGERS * different)
        # A match agrees at least as often as strangers do.
        by_chance = different[:, [EQUAL]]
        return (1 - by_chance) * same + by_chance * np.eye(MISSING)[EQUAL], different

    @cached_property
    def _by_the_others(self) -> Floats:
        """``(pairs, fields)``: the chance of a match at those rates, without each field."""
        nats = Agreement.independent(*self._plain).nats(self.listed)
        total = nats.sum(axis=1, keepdims=True) - np.float32(np.log(2 * self.scope.population))
        return np.asarray(expit(total - nats))

    @cached_property
    def households(self) -> Households:
        return Households.of(self.fields, self._plain[1], self.listed.levels, self._by_the_others)

    @cached_property
    def _doubts(self) -> Doubles:
        """The chance that each pair is of two relatives, however well the rest agrees."""
        unknown = self.households.hold(self.listed.levels) & np.isnan(self.answers)
        return np.asarray(unknown * (1 - self.households.share))

    @cached_property
    def _prior_rates(self) -> Doubles:
        """Of matches. A field that never agrees where the others do, such as notes, is noise."""
        (same, different), levels = self._plain, self.listed.levels
        weights = self._by_the_others * (1 - self._doubts[:, None]).astype(np.float32)
        telling = np.append(same > _TELLING * different, np.zeros((len(same), 1), bool), axis=1)
        agreeing = (weights * telling[np.arange(len(same)), levels]).sum(axis=0) + 0.5
        seen = (weights * (levels != MISSING)).sum(axis=0) + 0.5
        # A field whose values recur, as first names do, is what tells relatives apart.
        unique = different[:, EQUAL] * self.scope.population < _MOST_SHARING
        trust = np.where(
            telling.any(axis=1) & unique, np.minimum(agreeing / seen / _LEAST_AGREEING, 1), 1
        )
        return np.asarray(trust[:, None] * same + (1 - trust[:, None]) * different)

    @cached_property
    def _linked(self) -> Array:
        """The fields that most often agree among the listed pairs beyond chance."""
        agreeing = self.listed.counts()[:, :UNLIKE].sum(axis=1)
        rarity = -np.log((self.totals[:, :UNLIKE].sum(axis=1) + 1) / (self.scope.n_possible + 2))
        return np.sort(np.argsort(-agreeing * rarity, kind="stable")[:_MOST_LINKED]).astype("i4")

    def first_guess(self) -> Guess:
        """At the prior rates, as if every second row had a match."""
        chances = np.nan_to_num(self.answers)
        plain = self._rates_of_levels(self.listed.counts(chances)[:, :MISSING], chances)
        return self._guess(self._with_dependence(plain), self.scope.n_rows / 4)

    def improved(self, guess: Guess, dependence: bool) -> Guess:
        """One round of EM. The dependence between the fields is learnt anew only on request."""
        agreement = self._rates_of_levels(self._witnessed(guess), guess.chances)
        agreement = replace(agreement, linked=guess.agreement.linked, rates=guess.agreement.rates)
        if dependence:
            agreement = self._with_dependence(agreement)
        return self._guess(agreement, guess.chances.sum() + 1)

    def _rates_of_levels(self, witnessed: Doubles, chances: Floats) -> Agreement:
        unknown = np.isnan(self.answers).sum() / max(len(self.answers), 1)
        imagined = _IMAGINED_MATCHES + _IMAGINED_A_ROW * self.scope.n_rows * unknown
        strangers = np.maximum(self.totals - self.listed.counts(chances), 0)[:, :MISSING]
        # Strangers thin out as vectors get closer, so a hump beyond the thinnest grade is matches.
        vectors = np.flatnonzero([field.kind == "vector" for field in self.fields])
        grades = np.ix_(vectors, np.arange(UNLIKE - 1, FIRST_GRADE - 1, -1))
        strangers[grades] = np.minimum.accumulate(strangers[grades], axis=1)
        return Agreement.independent(
            shares(witnessed + imagined * self._prior_rates),
            shares(strangers + _IMAGINED_STRANGERS * prior_rates(self.fields)[1]),
        )

    def _guess(self, agreement: Agreement, n_matches: float) -> Guess:
        nats, relatives = agreement.nats(self.listed), self._doubts > 0
        n_matches = max(n_matches, _LEAST_A_ROW * self.scope.n_rows)
        log_odds = nats.sum(axis=1, dtype=np.float64)
        log_odds += np.log(n_matches / (self.scope.n_possible + 2 * n_matches))
        log_odds[relatives] = -np.logaddexp(-log_odds[relatives], -self.households.most_log_odds)
        log_odds = exclusive(self.graph, log_odds)
        chances = np.where(np.isnan(self.answers), expit(log_odds), self.answers)
        return Guess(agreement, nats, log_odds, chances)

    def _witnessed(self, guess: Guess) -> Doubles:
        """The matches at each level, as far as the other fields vouch for them.

        A field that vouched for itself could make any of its levels a sign of a match.
        """
        likely = np.flatnonzero(guess.chances > 0.01)
        rest = guess.log_odds[likely, None] - guess.nats[likely].clip(min=0)
        vouched = np.where(np.isnan(self.answers[likely, None]), expit(rest + _VOUCHING), 1)
        both = zip(self.listed.levels[likely].T, vouched.T * guess.chances[likely], strict=True)
        return np.array([np.bincount(*own, N_LEVELS)[:MISSING] for own in both])

    def _with_dependence(self, agreement: Agreement) -> Agreement:
        return replace(
            agreement, linked=self._linked, rates=self._rates(agreement.nats(self.listed))
        )

    def _rates(self, nats: Floats) -> Array:
        """How often a level comes with a rarer one, in pairs that the other fields reject."""
        linked, n_possible = self._linked, max(self.scope.n_possible, 1)
        totals = np.where(self.answers == 0, -np.inf, nats.sum(axis=1))
        totals[self.answers == 1] = np.inf
        levels: Array = np.ascontiguousarray(self.listed.levels[:, linked])
        own = np.ascontiguousarray(nats[:, linked], np.float32)
        seen, against = together(levels, own, totals.astype("f4"), self._doubts.astype("f4"))
        of_all = self.totals[linked]
        present = 1 - of_all[:, MISSING] / n_possible
        # Of the pairs at a level, listed or not, those in which each other field is present.
        out_of = seen.reshape(len(seen), -1, N_LEVELS)[:, :, :MISSING].sum(axis=2)
        out_of += self.unlisted[linked].reshape(-1, 1) * present
        out_of = out_of.repeat(N_LEVELS, axis=1) + _FEW
        agrees = np.arange(len(seen)) % N_LEVELS < UNLIKE
        rarity = of_all.ravel() + 1e-6 * np.arange(len(seen))
        against = (against - _FEW - _ODD_MATCHES * (seen - against)) * (
            (rarity[:, None] < rarity) & agrees[:, None] & agrees
        )
        by_chance = (of_all / np.maximum(present, 1e-9)[:, None]).ravel() / n_possible
        related = against - out_of * by_chance
        rates = np.stack([against / out_of, related / n_possible, seen / n_possible], axis=-1)
        return np.where(against[..., None] > 0, rates, 0).astype(np.float32)
