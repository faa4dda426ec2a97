"""How often two classes share a value or a word by chance: the denominator of the ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import scipy

from cdm._core.rows.hashed import factorised, places_in
from cdm._core.text.records import FLAGS
from cdm._engine.threads import in_threads
from cdm._measures.records.fields import Values
from cdm._util.types import Array, Doubles, Indices, Mask

# Distinct hashes, the classes that have each, and the classes that have any.
Tally: TypeAlias = tuple[Array, Indices, int]

# A file holds nothing that fewer classes share.
LEAST_CLASSES = 5
# Added to the classes that were seen, so that nothing is certain in a small table.
IMAGINED_CLASSES = 10
# A value that is new to a small table is taken to be as rare as one that is new to this many.
_WORLD = 1000
# The other classes that have even the rarest value. Lower, a wrong merge would prove itself right.
_RAREST = 0.05
# Vectors hardly ever coincide, so that limit must not cap the evidence of two that are close.
_OF_A_VECTOR = 1e-3


@dataclass(frozen=True)
class Frequencies:
    """The classes that have each common hash. All rarer ones share one estimate."""

    hashes: Array
    counts: Array
    others: float
    """The mean number of further classes that have a class's rare hash."""
    n_classes: int

    @classmethod
    def of(cls, hashes: Array, counts: Indices, n_classes: int) -> Self:
        common = np.flatnonzero(counts >= LEAST_CLASSES)
        common = common[np.argsort(hashes[common])]
        rare = counts[counts < LEAST_CLASSES].astype(np.float64)
        others = float(rare @ (rare - 1) / (rare.sum() + 1))
        return cls(hashes[common], counts[common].astype(np.int32), others, n_classes)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of parts that the hashes were dealt to at random."""
        hashes, counts = (
            np.concatenate([getattr(own, name) for own in parts]) for name in ("hashes", "counts")
        )
        order, others = np.argsort(hashes), float(np.mean([own.others for own in parts]))
        return cls(hashes[order], counts[order], others, parts[0].n_classes)

    def chances(self, hashes: Array, lengths: Array) -> tuple[Doubles, Mask]:
        """That another class has each hash, and which are rare. A short one recurs more easily."""
        places = places_in(self.hashes, hashes)
        n_classes = self.n_classes + IMAGINED_CLASSES
        unseen = (3.0 ** -np.arange(256.0)).clip(_RAREST / max(n_classes, _WORLD), 0.5 / n_classes)
        chances = (np.append(self.counts - 1, [self.others]) / n_classes).take(places)
        chances += unseen.take(lengths)
        return chances, places == len(self.hashes)

    def within(self, other: Self) -> Self:
        """Without the hashes that are rare there."""
        kept = places_in(other.hashes, self.hashes) < len(other.hashes)
        return type(self)(self.hashes[kept], self.counts[kept], self.others, self.n_classes)


@dataclass(frozen=True)
class Rarity:
    """Of one field."""

    of_values: Frequencies
    of_words: Frequencies

    def within(self, other: "Rarity") -> "Rarity":
        return Rarity(self.of_values.within(other.of_values), self.of_words.within(other.of_words))

    def weighed(self, values: Values) -> tuple[Any, ...]:
        """The field as the core packs it."""
        words = values.words.copy()
        lengths = np.where(words["flags"] & FLAGS["dense"], 3, words["length"])
        chances, rare = self.of_words.chances(words["hash"], lengths)
        # Two words' chances are far from independent, so none weighs as much as it could.
        n_classes = max(self.of_words.n_classes + IMAGINED_CLASSES, _WORLD)
        words["weight"] = -np.log(np.maximum(chances, 0.5 / n_classes))
        words["flags"] |= (FLAGS["rare"] * rare).astype(np.uint16)
        return (
            values.hashes,
            values.word_starts,
            words,
            values.letter_starts,
            values.letters,
            value_chances(self.of_values, values),
            values.numbers,
            values.codes,
        )


def value_chances(frequencies: Frequencies, values: Values) -> Array:
    lengths = np.diff(values.letter_starts)
    chances = frequencies.chances(values.hashes, np.where(lengths, lengths, 255))[0]
    return (chances * (_OF_A_VECTOR if values.are_vectors else 1)).astype(np.float32)


@dataclass(frozen=True)
class Census:
    """Counts a field's values and words by class, for any guess of the classes."""

    values: Values

    @cached_property
    def _distinct_values(self) -> tuple[Array, Any]:
        return _incidence(self.values.hashes, np.arange(len(self.values.hashes) + 1))

    @cached_property
    def _words(self) -> tuple[Array, Any]:
        return _incidence(self.values.words["hash"], self.values.word_starts)

    def _by_class(self, classes: Indices) -> tuple[Array, Any, int]:
        """For each value, the classes of one row that have it; which of the other classes have
        which value; and how many classes have any."""
        rows = np.flatnonzero(self.values.codes >= 0)
        own, codes, count = classes[rows], self.values.codes[rows], len(self.values.hashes)
        sizes = np.bincount(own, minlength=1)
        shared = sizes[own] > 1
        places = (np.cumsum(sizes > 1) - 1)[own[shared]], codes[shared]
        held = scipy.sparse.csr_array(
            (np.ones(len(places[0]), np.float32), places), (np.count_nonzero(sizes > 1), count)
        )
        return np.bincount(codes[~shared], minlength=count), held, int(np.count_nonzero(sizes))

    def of_values(self, classes: Indices) -> Frequencies:
        return Frequencies.of(*_tally(self._distinct_values, self._by_class(classes)))

    def tallies(self, classes: Indices) -> list[Tally]:
        """Of the values, and of the words."""
        held = self._by_class(classes)
        return [_tally(own, held) for own in (self._distinct_values, self._words)]

    def rarity(self, classes: Indices) -> Rarity:
        return Rarity(*(Frequencies.of(*own) for own in self.tallies(classes)))


def rarities_of(censuses: Sequence[Census], classes: Indices) -> list[Rarity]:
    return list(in_threads(lambda own: own.rarity(classes), censuses, len(classes)))


def _incidence(hashes: Array, starts: Array) -> tuple[Array, Any]:
    """The distinct hashes, and which of them each run has."""
    places, firsts = factorised(hashes)
    parts = np.ones(len(places), np.float32), places.astype(np.int32), starts.astype(np.int32)
    return hashes[firsts], scipy.sparse.csr_array(parts, (len(starts) - 1, len(firsts)))


def _tally(incidence: tuple[Array, Any], by_class: tuple[Array, Any, int]) -> Tally:
    (hashes, of_values), (alone, held, n_classes) = incidence, by_class
    counts = np.bincount((held @ of_values).indices, minlength=len(hashes))
    counts += (alone @ of_values).astype(np.int64)
    return hashes, counts, n_classes
