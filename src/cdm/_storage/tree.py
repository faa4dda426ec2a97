"""Values as JSON that refers to arrays by number.

None, booleans, integers and strings stand as they are. All else is ``[kind, ...]``.
"""

import base64
from collections.abc import Callable
from dataclasses import fields
from datetime import date, datetime, time
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import numpy as np
import scipy

from cdm._storage.container import can_hold
from cdm._storage.estimators import saved_form
from cdm._storage.tags import EARLIER, RETIRED, TAGS
from cdm._util.types import FLOAT32, FLOAT64, Array
from cdm._util.validation import is_instance, is_sparse

# Further things that people use as labels: the type, how it is spelt, and how that is read.
_LABEL_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "uuid": (UUID, str, UUID),
    "path": (PurePath, PurePath.as_posix, Path),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
}


def flatten(obj: Any, resumable: bool = False) -> tuple[Any, list[Array]]:
    arrays: dict[int, tuple[int, Any]] = {}  # by id, so that what is shared is written once
    tags = {f"cdm.{path}": (tag, version) for tag, (version, path) in TAGS.items()}

    def each(values: Any) -> list[Any]:
        return [node(value) for value in values]

    def node(value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return ["float", repr(value)]
        if kind is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if kind in (list, tuple):
            return [kind.__name__, each(value)]
        if kind in (slice, range):
            return [kind.__name__, each([value.start, value.stop, value.step])]
        if kind is dict:
            return ["dict", each(value), each(value.values())]
        if isinstance(value, np.ndarray | np.generic) and can_hold(value.dtype):
            number = arrays.setdefault(id(value), (len(arrays), value))[0]
            return ["array" if isinstance(value, np.ndarray) else "scalar", number]
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return ["objects", value.shape, each(value.flat)]
        if tag := tags.get(f"{kind.__module__}.{kind.__qualname__}"):
            own = (field.name for field in fields(value) if field.init)
            return ["record", *tag, {name: node(getattr(value, name)) for name in own}]
        if saved := saved_form(value, resumable):
            return node(saved)
        for name, (label_type, spell, _) in _LABEL_TYPES.items():
            if isinstance(value, label_type):
                return [name, spell(value)]
        if isinstance(value, np.dtype):
            return ["dtype", value.name]
        if is_sparse(value):
            value = value.tocsr()
            return ["csr", value.shape, each([value.data, value.indices, value.indptr])]
        if is_instance(value, "numpy.random", "RandomState"):
            return ["random state", node(value.get_state())]
        if hasattr(kind, "__array__") and not isinstance(value, np.ndarray | np.generic):
            from cdm._tables.reading import as_array, read_table  # slow to import

            # A frame or a series, such as a cohort or a loss matrix. It is read by position.
            is_frame = hasattr(value, "columns")
            return node(as_array(read_table(value, "obj")) if is_frame else np.asarray(value))
        raise TypeError(
            f"obj holds a {kind.__name__}, which cdm.save cannot write, since a cdm file holds "
            "numbers and text but no code. Use pickle or skops instead."
        )

    return node(obj), [np.asarray(array) for _, array in arrays.values()]


def record(tag: str, version: int, /, **own: Any) -> Any:
    """The record of a tag, from its fields."""
    newest, path = TAGS.get(tag, (None, ""))
    if not (maker := path if version == newest else EARLIER.get((tag, version))):
        raise ValueError(
            f"this release knows no version {version} of {tag[:40]!r}; a newer release may"
        )
    module, _, name = maker.rpartition(".")
    own = {key: value for key, value in own.items() if (tag, key) not in RETIRED}
    return getattr(import_module(f"cdm.{module}"), name)(**own)


def rebuild(root: Any, arrays: list[Array], other: Callable[[Any, Any], Any] | None = None) -> Any:
    """``other(node, value)`` reads the elements that only an earlier format has."""

    def each(nodes: list[Any]) -> list[Any]:
        return [value(node) for node in nodes]

    def value(node: Any) -> Any:
        match node:
            case None | bool() | int() | str():
                return node
            case ["float", str(text)]:
                return float(text)
            case ["bytes", str(text)]:
                return base64.b64decode(text, validate=True)
            case [str(name), str(text)] if name in _LABEL_TYPES:
                return _LABEL_TYPES[name][2](text)
            case ["list", list(nodes)]:
                return each(nodes)
            case ["tuple", list(nodes)]:
                return tuple(each(nodes))
            case ["slice" | "range" as kind, [_, _, _] as nodes]:
                return (slice if kind == "slice" else range)(*each(nodes))
            case ["dict", list(keys), list(values)]:
                return dict(zip(each(keys), each(values), strict=True))
            case ["array", int(number)]:
                return arrays[number]
            case ["scalar", int(number)]:
                return arrays[number][()]
            case ["objects", list(shape), list(nodes)]:
                return np.fromiter(each(nodes), object, len(nodes)).reshape(shape)
            case ["csr", [int(height), int(width)], [_, _, _] as nodes]:
                data, indices, indptr = each(nodes)
                matrix = scipy.sparse.csr_array((data, indices, indptr), shape=(height, width))
                matrix.check_format(full_check=True)
                return matrix
            case ["dtype", "float32" | "float64" as name]:
                return FLOAT32 if name == "float32" else FLOAT64
            case ["random state", state]:
                generator = np.random.RandomState(0)
                generator.set_state(value(state))
                return generator
            case ["record", str(tag), int(version), dict(own)]:
                return record(tag, version, **{name: value(own[name]) for name in own})
            case _ if other:
                return other(node, value)
        raise ValueError(f"unknown element {str(node)[:60]}")

    return value(root)
