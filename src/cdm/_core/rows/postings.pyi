from typing import final

import numpy as np
from numpy.typing import NDArray

from cdm._core.forms.form import Holder

@final
class Postings(Holder):
    @property
    def count(self) -> int: ...
    def __init__(
        self,
        starts: NDArray[np.int64],
        hashes: NDArray[np.uint32],
        weights: NDArray[np.uint8],
        bits: int,
        threads: int,
    ) -> None: ...
    def nearest(
        self,
        starts: NDArray[np.int64],
        hashes: NDArray[np.uint32],
        weights: NDArray[np.uint8],
        query_groups: NDArray[np.int64],
        entry_groups: NDArray[np.int64],
        chosen: NDArray[np.int64],
        budget: int,
        out: NDArray[np.int32],
        threads: int,
    ) -> None: ...
