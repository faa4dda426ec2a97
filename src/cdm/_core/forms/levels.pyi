from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from cdm._core.forms.form import Form, Holder
from cdm._core.rows.dependence import Evidence
from cdm._core.text.comparators import Comparer

TRAITS: tuple[str, ...]
VETO: float

@final
class Weighing(Holder):
    def __init__(self, overall: Any) -> None: ...
    def of(
        self,
        levels: NDArray[np.uint8],
        likeness: NDArray[Any],
        sums: NDArray[Any],
        nats: NDArray[Any],
        threads: int,
    ) -> tuple[NDArray[np.float64], NDArray[np.float32]]: ...

@final
class Levels(Form):
    def __init__(self, comparer: Comparer, evidence: Evidence, overall: Any) -> None: ...
