"""The tables that tie utterances to speakers: utt2spk, spk2utt and num_utts."""

import re
from itertools import islice

from cdm.kaldi._ark import entries
from cdm.kaldi._files import FilePath, file_name, quote, read_text
from cdm.kaldi._keys import decode_keys, first_repeat
from cdm.kaldi._objects import is_binary, read_objects
from cdm.kaldi._words import split_lines, split_table

_QUOTED_OR_COMMENT = re.compile(rb'\s*("[^"\n]+"|#)\s')


def read_utt2spk(path: FilePath) -> dict[str, str]:
    r"""Read the speaker of each utterance, from lines of ``utterance speaker``.

    Parameters
    ----------
    path : str or path-like
        A text file. An utterance may appear only once.

    Returns
    -------
    dict of str to str
        In the file's order. The labels for `read_vectors` are ``[utt2spk[key] for key in keys]``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cdm import kaldi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "utt2spk")
    ...     _ = path.write_text("ann-1 ann\nann-2 ann\n")
    ...     kaldi.read_utt2spk(path)
    {'ann-1': 'ann', 'ann-2': 'ann'}
    """
    name = file_name(path)
    blocks = split_table(_unquoted(read_text(name), name), name, [2], "'utterance speaker'")
    words = [word for block in blocks for word in decode_keys(block.words, name)]
    _check_distinct(words[::2], "utterance", name)
    return dict(zip(words[::2], words[1::2], strict=True))


def read_spk2utt(path: FilePath) -> dict[str, list[str]]:
    r"""Read the utterances of each speaker, from lines of ``speaker utterance utterance ...``.

    Parameters
    ----------
    path : str or path-like
        A text file. A speaker may have only one line; speakers may share an utterance, as
        enrolment models sometimes do.

    Returns
    -------
    dict of str to list of str
        In the file's order.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cdm import kaldi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "spk2utt")
    ...     _ = path.write_text("ann ann-1 ann-2\nbob bob-1\n")
    ...     kaldi.read_spk2utt(path)
    {'ann': ['ann-1', 'ann-2'], 'bob': ['bob-1']}
    """
    name = file_name(path)
    rows: list[list[str]] = []
    for block in split_lines(_unquoted(read_text(name), name), name):
        if block.widths[row := int(block.widths.argmin())] == 1:
            raise ValueError(
                f"{name}, line {block.lines[row]}: {block.quote_line(row)} has no utterances. "
                "Each line must be 'speaker utterance ...', separated by spaces or tabs."
            )
        words = iter(decode_keys(block.words, name))
        rows += (list(islice(words, width)) for width in block.widths.tolist())
    _check_distinct([row[0] for row in rows], "speaker", name)
    return {row[0]: row[1:] for row in rows}


def read_num_utts(path: FilePath) -> dict[str, int]:
    r"""Read how many utterances were averaged for each speaker, as `ivector-mean` writes it.

    Parameters
    ----------
    path : str or path-like
        A binary archive of integers, or lines of ``speaker count``. Counts must be positive.

    Returns
    -------
    dict of str to int
        In the file's order.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cdm import kaldi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "num_utts.ark")
    ...     _ = path.write_text("ann 2\nbob 1\n")
    ...     kaldi.read_num_utts(path)
    {'ann': 2, 'bob': 1}
    """
    name = file_name(path)
    data = _unquoted(read_objects(name), name)
    if is_binary(data):
        rows = [(key, b"%d" % entry.count()) for key, entry in entries(data, name)]
    else:
        blocks = split_table(data, name, [2], "'speaker count'")
        rows = [row for block in blocks for row in zip(*block.columns(), strict=True)]
    for key, count in rows:
        if not (count.isdigit() and len(count) <= 10 and int(count) > 0):
            raise ValueError(
                f"{name}: the count of {quote(key)} is {quote(count)}. "
                "It must be a positive whole number."
            )
    speakers = decode_keys((key for key, _ in rows), name)
    _check_distinct(speakers, "speaker", name)
    return {speaker: int(count) for speaker, (_, count) in zip(speakers, rows, strict=True)}


def _unquoted(data: bytes, name: str) -> bytes:
    if found := _QUOTED_OR_COMMENT.match(data):
        raise ValueError(
            f"{name} starts with {quote(found[1])}. Kaldi's tables have no quotation marks or "
            "comments, so these would become keys: remove them."
        )
    return data


def _check_distinct(keys: list[str], kind: str, name: str) -> None:
    if (repeat := first_repeat(keys)) is not None:
        raise ValueError(
            f"{name} lists the {kind} {repeat!r} more than once. "
            f"Keep one line for it, and check that the first column holds the {kind}s."
        )
