"""The time that a diarisation gets wrong."""

from typing import Any

import numpy as np
import scipy

from cdm._util.labels import by_first_appearance, check_labels
from cdm._util.types import Array, Doubles, Mask


def turns_by_recording(side: Any, name: str) -> dict[str, tuple[Doubles, Array]]:
    """The channels of a recording are scored together."""
    if not (isinstance(side, tuple | list) and len(side) == 2 and hasattr(side[0], "recordings")):
        raise TypeError(
            f"{name} must be turns and their speakers, as cdm.kaldi.read_rttm(path) returns them, "
            f"not {side!r:.60}."
        )
    turns, labels = side[0], check_labels(side[1], len(side[0]), f"the labels of {name}")
    times, speakers = np.column_stack([turns.starts, turns.ends]), by_first_appearance(labels)[1]
    if len(odd := np.flatnonzero(~np.isfinite(times).all(axis=1) | (turns.ends < turns.starts))):
        raise ValueError(f"Turn {odd[0]} of {name} runs over {times[odd[0]]}. Give it an end.")
    recordings, codes = np.unique(turns.recordings, return_inverse=True)
    rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())
    return {str(own): (times[k], speakers[k]) for own, k in zip(recordings, rows, strict=False)}


def wrong_and_spoken(
    reference: tuple[Doubles, Array], found: tuple[Doubles, Array], collar: float, overlap: bool
) -> tuple[float, float]:
    """In seconds, for one recording. A side is ``(turns, 2)`` times, and each turn's speaker."""
    collars = reference[0].reshape(-1, 1) + np.array([-collar, collar])
    edges = np.unique(np.concatenate([reference[0], found[0], collars]))
    true, guessed = (_speaking(edges, *side) for side in (reference, found))
    n_true, n_guessed = true.sum(axis=0), guessed.sum(axis=0)
    in_a_collar = _speaking(edges, collars, np.zeros(len(collars))).any(axis=0)
    seconds = np.diff(edges) * ~in_a_collar * (overlap | (n_true < 2))
    shared = (true * seconds) @ guessed.T
    right = shared[scipy.optimize.linear_sum_assignment(shared, maximize=True)].sum()
    return float(np.maximum(n_true, n_guessed) @ seconds - right), float(n_true @ seconds)


def _speaking(edges: Doubles, turns: Doubles, speakers: Array) -> Mask:
    """For each speaker, and each stretch between two edges."""
    names, codes = np.unique(speakers, return_inverse=True)
    changes = np.zeros((len(names), len(edges)), np.int32)
    np.add.at(changes, (codes[:, None], edges.searchsorted(turns)), (1, -1))
    return np.asarray(changes.cumsum(axis=1, dtype=np.int32)[:, :-1] > 0)
