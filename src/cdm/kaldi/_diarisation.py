"""Who spoke when: Kaldi's segments in, NIST's RTTM out."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from cdm._util.atomic import atomic_write
from cdm._util.labels import check_labels
from cdm._util.types import Array, Doubles, Labels
from cdm.kaldi._files import FilePath, file_name, read_text
from cdm.kaldi._keys import check_keys, decode_keys, first_repeat
from cdm.kaldi._words import is_number, split_table

_LAYOUT = "'segment recording start end', with times in seconds and a decimal point"


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of recordings, as `read_segments` returns them. ``len()`` counts them.

    Attributes
    ----------
    keys : tuple of str
    recordings : ndarray of str, shape (n,)
    starts, ends : float64 ndarray of shape (n,)
        In seconds.

    Examples
    --------
    >>> len(cdm.kaldi.Segments(("a",), np.array(["call"]), np.array([0.0]), np.array([1.5])))
    1
    """

    keys: tuple[str, ...] = field(repr=False)
    recordings: Array
    starts: Doubles
    ends: Doubles

    def __len__(self) -> int:
        return len(self.keys)


def read_segments(path: FilePath, keys: Iterable[str | int] | None = None) -> Segments:
    r"""Read lines of ``segment recording start end``.

    Parameters
    ----------
    path : str or path-like
    keys : sequence of str, optional
        Return these segments, in this order: the keys from `read_vectors`.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("segments").write_text("a call 0 1.5\nb call 0.75 2.25\n")
    >>> cdm.kaldi.read_segments("segments", ["b"]).ends
    array([2.25])
    """
    name, rows = file_name(path), []
    for block in split_table(read_text(name), name, [4], _LAYOUT):
        for row, (start, end) in enumerate(zip(*block.columns()[2:], strict=True)):
            if not (
                is_number(start) and is_number(end) and 0 <= float(start) < float(end) < np.inf
            ):
                raise ValueError(
                    f"{name}, line {block.lines[row]}: {block.quote_line(row)} does not end after "
                    f"it starts. Each line must be {_LAYOUT}."
                )
        rows += decode_keys(block.words, name)
    table = np.array(rows, object).reshape(-1, 4)
    if (repeat := first_repeat(listed := tuple(table[:, 0]))) is not None:
        raise ValueError(
            f"{name} lists the segment {repeat!r} more than once. Keep one line for it."
        )
    if keys is not None:
        row_of, listed = {key: row for row, key in enumerate(listed)}, check_keys(keys, "keys")
        if absent := [key for key in listed if key not in row_of]:
            raise ValueError(
                f"{name} has no line for {len(absent)} of the keys, as {absent[0]!r}; its own are "
                f"like {table[0, 0]!r}. Pass the segments that the vectors were extracted from."
            )
        table = table[[row_of[key] for key in listed]]
    return Segments(listed, table[:, 1].astype(str), *table[:, 2:].astype(np.float64).T.copy())


def write_rttm(path: FilePath, segments: Segments, labels: Labels) -> None:
    r"""Write who spoke when, as NIST's scoring tools and pyannote read it.

    Segments of one speaker that touch or overlap become one turn. Where those of two speakers
    overlap, the turn changes in the middle, as in Kaldi's ``make_rttm.py``.

    Parameters
    ----------
    path : str or path-like
    segments : Segments
        From `read_segments`. They may be of several recordings, in any order.
    labels : array-like of shape (len(segments),)
        The speaker of each, such as `cdm.Clustering` gives.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("segments").write_text("a call 0 1.5\nb call 0.5 2\nc call 1 2.5\n")
    >>> cdm.kaldi.write_rttm("rttm", cdm.kaldi.read_segments("segments"), ["ann", "ann", "bo"])
    >>> print(pathlib.Path("rttm").read_text(), end="")
    SPEAKER call 1 0.000 1.500 <NA> <NA> ann <NA> <NA>
    SPEAKER call 1 1.500 1.000 <NA> <NA> bo <NA> <NA>
    """
    name = file_name(path)
    if not isinstance(segments, Segments):
        raise TypeError(
            f"segments must be what read_segments returns, got {type(segments).__name__}."
        )
    speakers = [str(label) for label in check_labels(labels, len(segments), "labels").tolist()]
    check_keys(dict.fromkeys(speakers), "labels")
    turns = [
        _Turn(segments.recordings[row], speakers[row], segments.starts[row], segments.ends[row])
        for row in np.lexsort((segments.ends, segments.starts, segments.recordings))
    ]
    merged = turns[:1]
    for turn in turns[1:]:
        last = merged[-1]
        if turn.recording != last.recording or turn.start > last.end + 1e-6:
            merged.append(turn)
        elif turn.speaker == last.speaker:
            last.end = max(last.end, turn.end)
        else:
            # A segment that lies inside a longer one interrupts it.
            rest = _Turn(last.recording, last.speaker, turn.end, last.end)
            inside = turn.end < last.end
            last.end = turn.start = max(
                turn.start if inside else (turn.start + last.end) / 2, last.start
            )
            merged += [turn, rest] if inside else [turn]
    with atomic_write(name) as file:
        for turn in merged:
            if (length := round(turn.end, 3) - round(turn.start, 3)) > 0:
                line = f"SPEAKER {turn.recording} 1 {turn.start:.3f} {length:.3f} <NA> <NA>"
                file.write(f"{line} {turn.speaker} <NA> <NA>\n".encode())


@dataclass
class _Turn:
    recording: str
    speaker: str
    start: float
    end: float
