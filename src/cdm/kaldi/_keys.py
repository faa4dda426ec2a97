"""Keys, which are bytes without white space to Kaldi and strings to Python."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral

# A regular expression for one key in a file.
KEY = rb"[^\0- ]+"

_NOT_IN_A_KEY = re.compile(r"[\0- ]")


def decode_keys(keys: Iterable[bytes]) -> list[str]:
    """Bytes that are not UTF-8 are escaped as in file names, so they are written back unchanged."""
    joined = b" ".join(keys)
    return joined.decode(errors="surrogateescape").split(" ") if joined else []


def encode_keys(keys: Sequence[str]) -> list[bytes]:
    """The inverse of `decode_keys`, for keys that `check_keys` has passed."""
    return " ".join(keys).encode(errors="surrogateescape").split()


def first_repeat(keys: Sequence[str]) -> str | None:
    if len(set(keys)) == len(keys):
        return None
    return next(key for key, count in Counter(keys).items() if count > 1)


def check_keys(keys: Iterable[str | int], argument: str) -> tuple[str, ...]:
    """A user's keys as distinct strings that a Kaldi file can hold."""
    if isinstance(keys, str | bytes | set | frozenset) or not isinstance(keys, Iterable):
        raise TypeError(
            f"{argument} must be a sequence of keys, one a row, got {type(keys).__name__}."
        )
    given = tuple(keys)
    for kind in set(map(type, given)):
        if not issubclass(kind, str | Integral):
            raise TypeError(f"{argument} must hold strings or integers, got {kind.__name__}.")
    names = tuple(map(str, given))
    if not all(names) or _NOT_IN_A_KEY.search("".join(names)):
        bad = next(name for name in names if not name or _NOT_IN_A_KEY.search(name))
        raise ValueError(
            f"{argument} has the key {bad!r}. A key cannot be empty or hold white space or "
            "control characters: rename it."
        )
    if (repeat := first_repeat(names)) is not None:
        raise ValueError(f"{argument} has {repeat!r} more than once. Give each row its own key.")
    return names
