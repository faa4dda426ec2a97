"""Reading who spoke when from NIST's RTTM."""

from itertools import islice

import numpy as np

from cdm._util.types import Array
from cdm.kaldi._diarisation import Segments
from cdm.kaldi._files import FilePath, file_name, read_text
from cdm.kaldi._keys import decode_keys
from cdm.kaldi._words import is_number, split_lines

# The other kinds of line that the format has. They say nothing of who spoke when.
_OTHER_TYPES = frozenset(
    {"SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER", "EDIT"}
    | {"IP", "SU", "CB", "A/P", "SPKR-INFO"}
)


def read_rttm(path: FilePath) -> tuple[Segments, Array]:
    r"""Read who spoke when: the turns, and the speaker of each, as `write_rttm` takes them.

    Lines of other types than SPEAKER are skipped, and so are comments and turns of no length.
    `cdm.metrics.der` compares two results.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("rttm").write_text("SPEAKER call 1 0.5 2 <NA> <NA> ann <NA> <NA>\n")
    >>> turns, speakers = cdm.kaldi.read_rttm("rttm")
    >>> turns.ends, speakers.tolist()
    (array([2.5]), ['ann'])
    """
    name, rows = file_name(path), []
    text = read_text(name)
    for block in split_lines(text, name) if text.strip() else ():
        words = iter(decode_keys(block.words, name))
        for row, width in enumerate(block.widths.tolist()):
            line = list(islice(words, width))
            if line[0].upper() in _OTHER_TYPES or line[0].startswith((";", "#")):
                continue
            if fault := _fault_of(line):
                raise ValueError(
                    f"{name}, line {block.lines[row]}: {block.quote_line(row)} {fault}. A turn is "
                    "'SPEAKER recording channel start length <NA> <NA> speaker <NA> <NA>', "
                    "separated by spaces or tabs, with times in seconds and a decimal point."
                )
            if float(line[4]) > 0:
                channel = int(line[2]) - 1 if line[2].isdecimal() else 0
                rows.append((line[1], max(channel, 0), float(line[3]), float(line[4]), line[7]))
    recordings, channels, starts, lengths, speakers = np.array(rows, object).reshape(-1, 5).T
    turns = Segments(
        tuple(map(str, range(len(rows)))),
        recordings.astype(str),
        starts.astype(np.float64),
        (starts + lengths).astype(np.float64),
        channels.astype(np.int64),
    )
    return turns, speakers.astype(str)


def _fault_of(line: list[str]) -> str | None:
    if line[0].upper() != "SPEAKER":
        return "does not start with SPEAKER or another type of RTTM"
    if not 8 <= len(line) <= 10:
        return f"has {len(line)} column(s)"
    if "," in line[3] + line[4]:
        return "has a comma in a time"
    if not all(is_number(own.encode()) and 0 <= float(own) < np.inf for own in line[3:5]):
        return "has a start or a length that is not a number from 0"
    if line[7] == "<NA>" or not all(
        own == "<NA>" or is_number(own.rstrip("*").encode()) for own in line[8:]
    ):
        return "has no speaker in its eighth column, or a space in a name"
    return None
