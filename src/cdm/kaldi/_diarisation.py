"""Who spoke when: Kaldi's segments in, NIST's RTTM out."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from cdm._util.atomic import atomic_write
from cdm._util.labels import check_labels
from cdm._util.types import Array, Doubles, Indices, Labels
from cdm.kaldi._files import FilePath, file_name, read_text
from cdm.kaldi._keys import check_keys, decode_keys, first_repeat
from cdm.kaldi._turns import Turn, turns_of
from cdm.kaldi._words import is_number, split_lines

_LAYOUT = (
    "'segment recording start end' and perhaps a channel, separated by spaces or tabs, with times "
    "in seconds and a decimal point"
)


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of recordings, as `read_segments` returns them. ``len()`` counts them.

    Attributes
    ----------
    keys : tuple of str
    recordings : ndarray of str, shape (n,)
    starts, ends : float64 ndarray of shape (n,)
        In seconds. An end is infinite where the file says -1, for the end of the recording.
    channels : int64 ndarray of shape (n,), optional
        From 0, which is also that of a line that names none.

    Examples
    --------
    >>> len(cdm.kaldi.Segments(("a",), np.array(["call"]), np.array([0.0]), np.array([1.5])))
    1
    """

    keys: tuple[str, ...] = field(repr=False)
    recordings: Array
    starts: Doubles
    ends: Doubles
    channels: Indices | None = None

    def __len__(self) -> int:
        return len(self.keys)


def read_segments(path: FilePath, keys: Iterable[str | int] | None = None) -> Segments:
    r"""Read lines of ``segment recording start end``, perhaps with a channel after them.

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
    for block in split_lines(read_text(name), name):
        words = iter(decode_keys(block.words, name))
        for row, width in enumerate(block.widths.tolist()):
            line = list(islice(words, width))
            if fault := _fault_of(line):
                raise ValueError(
                    f"{name}, line {block.lines[row]}: {block.quote_line(row)} {fault}. Each line "
                    f"must be {_LAYOUT}."
                )
            rows.append([*line, "0"][:5])
    table = np.array(rows, object)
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
    starts, ends = table[:, 2:4].astype(np.float64).T.copy()
    ends[ends == -1] = np.inf
    return Segments(listed, table[:, 1].astype(str), starts, ends, table[:, 4].astype(np.int64))


def _fault_of(line: list[str]) -> str | None:
    if len(line) not in (4, 5):
        return f"has {len(line)} column(s)"
    if "," in line[2] + line[3]:
        return "has a comma in a time"
    if not all(is_number(time.encode()) for time in line[2:4]):
        return "has a time that is not a number"
    start, end = map(float, line[2:4])
    if not (0 <= start < np.inf and (start < end < np.inf or end == -1)):
        return "does not end after it starts"
    if len(line) == 5 and not re.fullmatch("[0-9]{1,4}", line[4]):
        return "has a channel that is not a number from 0"
    return None


def write_rttm(path: FilePath, segments: Segments, labels: Labels) -> None:
    r"""Write who spoke when, as NIST's scoring tools and pyannote read it.

    Segments of one speaker that touch or overlap become one turn. Where those of two speakers
    overlap, the turn changes in the middle, as in Kaldi's ``make_rttm.py``. A segment inside a
    longer one interrupts it. One that would be left no time is written as overlapping speech.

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
    recordings = [str(recording) for recording in segments.recordings]
    check_keys(dict.fromkeys(recordings), "segments.recordings")
    if (endless := ~np.isfinite(segments.ends)).any():
        raise ValueError(
            f"The segment {segments.keys[endless.argmax()]!r} runs to the end of its recording, "
            "but a turn needs a length. Put the recording's length in segments.ends."
        )
    channels = np.zeros(len(segments), int) if segments.channels is None else segments.channels
    tracks = defaultdict(list)
    for row, track in enumerate(zip(recordings, channels.tolist(), strict=True)):
        tracks[track].append(Turn(segments.starts[row], segments.ends[row], speakers[row]))
    with atomic_write(name) as file:
        for recording, channel in sorted(tracks):
            for start, end, speaker in turns_of(tracks[recording, channel]):
                line = f"SPEAKER {recording} {channel + 1} {start:.3f} {end - start:.3f} <NA> <NA>"
                file.write(f"{line} {speaker} <NA> <NA>\n".encode())
