"""Results as frames, in whichever library the user has."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np

from cdm._util.types import Array, Rows

_LIBRARIES = ("pandas", "polars", "pyarrow")


def library_of(X: Rows) -> str | None:
    """That of a frame or a series; a Dask frame's parts are pandas'."""
    name = type(X).__module__.partition(".")[0]
    return name if name in _LIBRARIES else None


def as_frame(columns: Mapping[str, Array], library: str | None = None) -> Any:
    if not (library := library or next(filter(find_spec, _LIBRARIES), None)):
        raise ImportError("to_frame needs pandas, polars or pyarrow. Install one of them.")
    # Only pandas holds Python objects. The others infer a type from a list.
    plain = {
        name: _of_one_type(own) if own.dtype == object and library != "pandas" else own
        for name, own in columns.items()
    }
    return nw.from_dict(plain, backend=library).to_native()  # type: ignore[arg-type]


def _of_one_type(cells: Array) -> list[Any]:
    listed = [own.tolist() if isinstance(own, np.ndarray | np.generic) else own for own in cells]
    if len({type(own) for own in listed if own is not None}) > 1:
        return [None if own is None else str(own) for own in listed]
    return listed
