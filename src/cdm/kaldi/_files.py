"""Opening a file, and undoing what editors and shells do to text."""

import codecs
import os
import re
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

_SPECIFIER = re.compile(r"(ark|scp)(,\w+)*:")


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


def read_file(name: str) -> bytes:
    """A binary file as it is, or a text file in UTF-8 with plain newlines."""
    with open(name, "rb") as file:
        data = file.read()
    if data.startswith(b"\x1f\x8b"):
        raise ValueError(f"{name} is compressed with gzip. Decompress it first.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            data = data.decode("utf-16").encode()
        except UnicodeError:
            raise ValueError(f"{name} is damaged UTF-16 text. Save it as UTF-8.") from None
    if b"\0" in data:
        return data
    # Searching for one byte is far quicker than a replacement that finds nothing.
    if codecs.BOM_UTF8[:1] in data:
        data = data.replace(codecs.BOM_UTF8, b"")  # joined files have one each
    if b"\r" in data:
        data = re.sub(rb"\r+\n", b"\n", data) if b"\r\r\n" in data else data.replace(b"\r\n", b"\n")
        data = data.replace(b"\r", b"\n")
    return data.removesuffix(b"\x1a")  # DOS's end-of-file mark


def quote(text: bytes, limit: int = 100) -> str:
    """A piece of a file, fit for an error message."""
    return repr(text[:limit].decode(errors="replace")) + ("..." if len(text) > limit else "")
