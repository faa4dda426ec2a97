"""Objects as JSON that refers to arrays by number.

None, booleans, integers and strings stand as they are. All else is ``[kind, ...]``, and the only
classes that can come back are those marked with `saved_as`.
"""

import base64
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series, is_pandas_index
from scipy import sparse
from sklearn.frozen import FrozenEstimator

from cdm._storage.container import can_hold
from cdm._util.saveable import CLASSES, NAMES
from cdm._util.types import Array


def flatten(obj: Any) -> tuple[Any, list[Array]]:
    arrays: list[Array] = []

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
        if kind is dict:
            return ["dict", each(value), each(value.values())]
        if isinstance(value, np.ndarray | np.generic) and can_hold(value.dtype):
            arrays.append(np.asarray(value))
            return ["array" if isinstance(value, np.ndarray) else "scalar", len(arrays) - 1]
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return ["objects", value.shape, each(value.flat)]
        if is_into_dataframe(value) or is_into_series(value) or is_pandas_index(value):
            # Only a parameter can be one, such as a loss matrix, and it is read by position.
            return node(np.asarray(value))
        if kind is sparse.csr_array:
            return ["csr", value.shape, each([value.data, value.indices, value.indptr])]
        if kind is FrozenEstimator:
            return ["frozen", node(value.estimator)]
        if kind is np.random.RandomState:
            return ["random state", node(value.get_state())]
        if kind in NAMES:
            return ["object", NAMES[kind], node(_state(value))]
        raise TypeError(
            f"obj holds a {kind.__name__}, which cdm.save cannot write, since a cdm file holds "
            "numbers and text but no code. Use pickle or skops instead."
        )

    return node(obj), arrays


def _state(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return dict(value.__getstate__())


def rebuild(root: Any, arrays: list[Array]) -> Any:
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
            case ["list", list(nodes)]:
                return each(nodes)
            case ["tuple", list(nodes)]:
                return tuple(each(nodes))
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
                matrix = sparse.csr_array((data, indices, indptr), shape=(height, width))
                matrix.check_format(full_check=True)
                return matrix
            case ["frozen", inner]:
                return FrozenEstimator(value(inner))
            case ["random state", state]:
                generator = np.random.RandomState(0)
                generator.set_state(value(state))
                return generator
            case ["object", str(name), ["dict", *_] as state] if name in CLASSES:
                return _instance(CLASSES[name], value(state))
        raise ValueError(f"unknown element {str(node)[:60]}")

    return value(root)


def _instance(cls: Any, state: dict[str, Any]) -> Any:
    if is_dataclass(cls):
        return cls(**state)  # type: ignore[operator]
    if not all(key.isidentifier() and not callable(getattr(cls, key, None)) for key in state):
        raise ValueError(f"a field would replace a method of {cls.__name__}")
    instance = cls.__new__(cls)
    instance.__setstate__(state)
    return instance
