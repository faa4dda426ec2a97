from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from cdm._core.forms.form import Holder

KINDS: dict[str, int]
FLAGS: dict[str, int]

def pack(
    fields: list[tuple[Any, ...]], n_rows: int, threads: int
) -> tuple[NDArray[np.int64], NDArray[np.uint64]]: ...

@final
class Records(Holder):
    @property
    def count(self) -> int: ...
    @property
    def n_fields(self) -> int: ...
    def __init__(
        self, starts: NDArray[np.int64], units: NDArray[np.uint64], n_fields: int
    ) -> None: ...
    def take(self, rows: NDArray[np.int64] | slice) -> Records: ...
    def values(self, fields: NDArray[np.int64], threads: int) -> NDArray[np.uint64]: ...
    def mean_size(self) -> float: ...
    def numbers(self, field: int, width: int) -> NDArray[np.float32]: ...
    def keys(
        self, kinds: NDArray[np.int32], weights: NDArray[np.float64], threads: int
    ) -> tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.float32]]: ...
