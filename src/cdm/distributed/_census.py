"""How common each value and word is in the whole table, which no excerpt can show."""

import numpy as np

from cdm._core.rows.hashed import factorised
from cdm._measures.records.rarity import Census, Frequencies, Rarity
from cdm._measures.records.scorer import RecordScorer
from cdm._util.types import Indices, Rows
from cdm.distributed import _tasks
from cdm.distributed._exchange import Mail, addressed, exchanged, opened
from cdm.distributed._pilot import Source


def counted(scorer: RecordScorer, source: Source, left_out: Indices) -> tuple[Rarity, ...]:
    """Without these ascending rows, so that each class counts once."""
    parts, shared = source.parts(), _tasks.shared(scorer)
    mails = [
        _tasks.task(_by_hash, shared, rows, own - start, len(parts))
        for (rows, _, start), own in zip(parts, source.dealt(left_out), strict=True)
    ]
    places = source.compute([_tasks.task(_summed, own) for own in exchanged(mails, len(parts))])
    whole = [Frequencies.joined(own) for own in zip(*places, strict=True)]
    return tuple(map(Rarity, whole[::2], whole[1::2]))


def _by_hash(scorer: RecordScorer, X: Rows, left_out: Indices, n_places: int) -> Mail:
    """Every place gets its part of every tally."""
    rows = scorer.check(X, "X")
    kept = np.delete(np.arange(rows.shape[0]), left_out)
    censuses = (Census(field.read(rows.cells).of_rows(kept)) for field in scorer.fields)
    parts = []
    for hashes, counts, n_classes in (tally for own in censuses for tally in own.tallies(kept)):
        # The lowest bit of a value's hash is always set.
        order = np.argsort(places := (hashes >> 1) % n_places)
        runs = np.split(order, places[order].searchsorted(np.arange(1, n_places)))
        parts.append([(hashes[run], counts[run].astype(np.int32), n_classes) for run in runs])
    return addressed(np.arange(n_places), lambda place: [own[place[0]] for own in parts])


def _summed(mail: Mail) -> list[Frequencies]:
    found = []
    for tallies in zip(*opened(mail), strict=True):
        hashes, counts, n_classes = zip(*tallies, strict=True)
        codes, firsts = factorised(every := np.concatenate(hashes))
        sums = np.bincount(codes, np.concatenate(counts)).astype(np.int64)
        found.append(Frequencies.of(every[firsts], sums, sum(n_classes)))
    return found
