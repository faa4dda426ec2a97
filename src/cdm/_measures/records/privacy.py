"""Which rows may be one person's, so that a file holds nothing that only they share."""

import numpy as np
import scipy

from cdm._measures.records.rarity import Rarity
from cdm._measures.records.survey import Survey
from cdm._util.types import Indices

# Rows count as one class from these log odds below even. One person's rows that the fit has not
# quite joined must not pass for five people.
_BENEFIT_OF_THE_DOUBT = 2.5
# So do rows that share this many words, and this share of them, whatever the fit says: it takes
# the words of someone with many rows for common ones. A lower share forgets truly common words.
_LEAST_WORDS, _LEAST_SHARE = 6, 0.8
_PAIRS_AT_ONCE = 2**17


def private_classes(survey: Survey) -> Indices:
    classes = survey.classes(survey.log_odds, _BENEFIT_OF_THE_DOUBT)
    words = scipy.sparse.hstack([own.words_of_rows() for own in survey.censuses], format="csr")
    pairs, lengths, labels = survey.graph.pairs, np.diff(words.indptr), survey.knowledge.labels
    needed = np.maximum(_LEAST_SHARE * lengths[pairs].max(axis=1, initial=0), _LEAST_WORDS)
    is_open = np.not_equal(*classes[pairs].T) & (labels[pairs] < 0).any(axis=1)
    is_open &= (lengths[pairs] >= needed[:, None]).all(axis=1)
    pairs, needed = pairs[is_open], needed[is_open]
    alike = np.zeros(len(pairs), bool)
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        shared = words[pairs[part, 0]].multiply(words[pairs[part, 1]])
        alike[part] = np.diff(shared.indptr) >= needed[part]
    links = np.ones(alike.sum(), bool), tuple(classes[pairs[alike]].T)
    joined = scipy.sparse.coo_array(links, (len(classes),) * 2)
    return np.asarray(scipy.sparse.csgraph.connected_components(joined, directed=False)[1][classes])


def public_rarities(survey: Survey, classes: Indices) -> tuple[Rarity, ...]:
    """Without the values and words that are rare among these classes."""
    strict = (census.rarity(classes) for census in survey.censuses)
    return tuple(
        Rarity(own.of_values.within(other.of_values), own.of_words.within(other.of_words))
        for own, other in zip(survey.rarities, strict, strict=True)
    )
