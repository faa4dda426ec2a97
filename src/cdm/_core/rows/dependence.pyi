from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from cdm._core.forms.form import Holder

@final
class Evidence(Holder):
    @property
    def n_fields(self) -> int: ...
    @property
    def n_linked(self) -> int: ...
    def __init__(
        self,
        same: NDArray[np.float64],
        different: NDArray[np.float64],
        linked: NDArray[np.int32],
        rates: NDArray[np.float32],
    ) -> None: ...
    def of(
        self, levels: NDArray[np.uint8], chances: NDArray[Any], threads: int
    ) -> NDArray[np.float32]: ...

def together(
    levels: NDArray[np.uint8],
    nats: NDArray[np.float32],
    totals: NDArray[np.float32],
    doubts: NDArray[np.float32],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
