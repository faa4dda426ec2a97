"""Type aliases shared by the whole package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Doubles: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
FloatType: TypeAlias = np.dtype[np.floating[Any]]

# Arrays, lists, frames, sparse matrices or strings: each measure says which it takes.
Rows: TypeAlias = Any
# One label a row, of any hashable type.
Labels: TypeAlias = Any

FLOAT32: FloatType = np.dtype(np.float32)
FLOAT64: FloatType = np.dtype(np.float64)
