"""Keys, which are bytes without white space to Kaldi and strings to Python."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np

from cdm._util.types import Indices
from cdm.kaldi._files import without_unseen

# A regular expression for one key in a file.
KEY = rb"[^\0- ]+"

_NOT_IN_A_KEY = re.compile(r"[\0- \ud800-\udfff]")
_SIDE = re.compile(r"[-_:.]([A-Za-z0-9])$")
_AUDIO = re.compile(r"\.(?:wav|flac|mp3|m4a|ogg|opus|sph|aac)$", re.IGNORECASE)


def decode_keys(keys: Iterable[bytes], name: str) -> list[str]:
    joined = b" ".join(keys)
    try:
        return joined.decode().split(" ") if joined else []
    except UnicodeDecodeError as error:
        key = joined.split(b" ")[joined.count(b" ", 0, error.start)]
        raise ValueError(f"{name}: the key {key!r} is not UTF-8 text. Rename it.") from None


def encode_keys(keys: Sequence[str]) -> list[bytes]:
    """For keys that `check_keys` has passed."""
    return " ".join(keys).encode().split()


def find_keys(words: list[bytes], keys: Sequence[str]) -> Indices:
    """The position of each of some distinct words among the keys, or -1."""
    row_of = {key: row for row, key in enumerate(encode_keys(keys))}
    rows = np.array([row_of.get(word, -1) for word in words], np.int64)
    for code in np.flatnonzero(rows < 0).tolist():
        # As Kaldi's recipe renames VoxCeleb's files.
        rows[code] = row_of.get(words[code].removesuffix(b".wav").replace(b"/", b"-"), -1)
    if len(unknown := np.flatnonzero(rows < 0).tolist()):
        wanted, offered = [_stem(word.decode()) for word in words], list(map(_stem, keys))
        asked, held = Counter(wanted), Counter(offered)
        lone = {stem: row for row, stem in enumerate(offered) if held[stem] == asked[stem] == 1}
        rows[unknown] = [lone.get(wanted[code], -1) for code in unknown]
    return rows


def find_sides(sides: list[tuple[bytes, bytes]], keys: Sequence[str]) -> Indices:
    """As `find_keys`, for recordings with a side, which a key spells as in ``call_a``.

    The bare name of a recording serves only where just one of its sides is asked for.
    """
    spelt = [_SIDE.sub(lambda found: f"_{found[1].lower()}", _stem(key)) for key in keys]
    held = Counter(spelt)
    row_of = {key: row for row, key in enumerate(spelt) if held[key] == 1}
    n_sides = Counter(recording for recording, _ in sides)
    bare = dict(zip(n_sides, find_keys(list(n_sides), keys).tolist(), strict=True))
    rows = [
        row_of.get(
            f"{_stem(name.decode())}_{side.decode()}", bare[name] if n_sides[name] == 1 else -1
        )
        for name, side in sides
    ]
    return np.array(rows, np.int64)


def _stem(key: str) -> str:
    """What stays the same however a tool spells the name of a recording."""
    return (
        _AUDIO.sub("", unicodedata.normalize("NFC", without_unseen(key)))
        .replace("/", "-")
        .replace("\\", "-")
    )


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
            "control characters, and must be valid Unicode: rename it."
        )
    if (repeat := first_repeat(names)) is not None:
        raise ValueError(f"{argument} has {repeat!r} more than once. Give each row its own key.")
    return names
