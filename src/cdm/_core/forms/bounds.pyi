from typing import final

from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.form import Holder
from cdm._util.types import Array, Floats

MAX_DEPTH: int

def encode(
    entries: Floats, weights: Floats, groups: Array | None, threads: int
) -> tuple[Array, Floats]: ...

@final
class Bounds(Holder):
    def __init__(
        self,
        form: Bilinear,
        codes: Array,
        steps: Floats,
        lengths: Floats,
        head: int,
        tail_weight: float,
        threads: int = 1,
    ) -> None: ...
