"""A hash of what an object holds, which copying, pickling and saving it leave as it is."""

import hashlib
import os
import pickle
from dataclasses import fields, is_dataclass
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np


def identity(value: Any) -> str:
    """A dataclass counts by the fields that it compares, and a user's object by its pickle."""
    digest = hashlib.sha256()
    if is_dataclass(value):
        value = type(value), [getattr(value, part.name) for part in fields(value) if part.compare]
    try:
        _Pickler(SimpleNamespace(write=digest.update)).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
        return os.urandom(32).hex()  # What cannot be read is the same as nothing else.
    return digest.hexdigest()


class _Pickler(pickle.Pickler):
    def persistent_id(self, obj: Any) -> str | None:
        """Spell out what pickle would refuse, or write by its layout or by what it shares."""
        if isinstance(obj, type | FunctionType):
            local = id(obj) if "<" in obj.__qualname__ else ""
            return f"{obj.__module__}.{obj.__qualname__}{local}"
        if is_dataclass(obj):
            return identity(obj)
        if isinstance(obj, np.ndarray):
            if obj.dtype.names:
                return identity([obj[name] for name in obj.dtype.names])
            if obj.dtype.kind not in "biuf":
                return identity(obj.tolist())
            numbers = np.ascontiguousarray(obj, obj.dtype.newbyteorder("<"))
            return f"{numbers.dtype}{obj.shape}{hashlib.sha256(numbers.data).hexdigest()}"
        if isinstance(obj, set | frozenset):
            return repr(sorted(map(identity, obj)))
        return repr(obj) if isinstance(obj, str | bytes | np.dtype) else None
