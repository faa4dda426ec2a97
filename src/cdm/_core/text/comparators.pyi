from typing import final

import numpy as np
from numpy.typing import NDArray

from cdm._core.forms.form import Holder
from cdm._core.text.records import Records

LEVELS: dict[str, int]
SUMS: dict[str, int]

@final
class Comparer(Holder):
    @property
    def n_fields(self) -> int: ...
    def __init__(
        self,
        queries: Records,
        entries: Records,
        kinds: NDArray[np.int32],
        steps: NDArray[np.float64],
        relevance: NDArray[np.float64],
        unit: float,
    ) -> None: ...
    def outcomes(
        self, pairs: NDArray[np.int64], threads: int
    ) -> tuple[
        NDArray[np.uint8], NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]
    ]: ...
