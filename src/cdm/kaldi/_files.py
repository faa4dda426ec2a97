"""Opening a file. Text is handed on as UTF-8 with plain newlines."""

import io
import os
import re
from pathlib import Path
from typing import TypeAlias

import webencodings

FilePath: TypeAlias = str | os.PathLike[str]

_SPECIFIER = re.compile(r"(ark|scp)(,\w+)*:")
# What cannot be seen is no part of a key at its edges: a no-break space, say, or the marks that
# begin and end each of several joined files.
_UNSEEN = r"[\x1a\xa0\u2000-\u200b\u202f\u2060\u3000\ufeff]"
_UNSEEN_AT_AN_EDGE = re.compile(rf"{_UNSEEN}(?:(?<![^ \t\n].){_UNSEEN}*+|{_UNSEEN}*+(?![^ \t\n]))")


def file_name(path: FilePath, argument: str = "path") -> str:
    """The path as a string, if it names a file rather than a Kaldi specifier or a command."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{argument} must be the name of a file, got {type(path).__name__}.")
    name = os.fsdecode(path)
    if name.rstrip().endswith("|") or name.lstrip().startswith("|"):
        raise ValueError(
            f"{argument}={name!r} is a pipe, and commands are never run. "
            "Run it yourself and pass the name of a file."
        )
    if (prefix := _SPECIFIER.match(name)) and not os.path.exists(name):
        raise ValueError(
            f"{argument}={name!r} is a Kaldi specifier. Pass the file's name without {prefix[0]!r}."
        )
    return name


def read_text(name: str) -> bytes:
    return as_text(Path(name).read_bytes(), name)


def as_text(data: bytes, name: str) -> bytes:
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{name}, line {line}: this is not {error.encoding.upper()} text, at "
            f"{error.object[max(error.start - 12, 0) : error.end + 4]!r}. Save it as UTF-8; if it "
            "is compressed, as by gzip, decompress it first."
        ) from None
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    return without_unseen(text).encode()


def without_unseen(text: str) -> str:
    return text if text.isascii() and "\x1a" not in text else _UNSEEN_AT_AN_EDGE.sub("", text)


def quote(text: bytes, limit: int = 100) -> str:
    """A piece of a file, fit for an error message."""
    return repr(text[:limit].decode(errors="replace")) + ("..." if len(text) > limit else "")
