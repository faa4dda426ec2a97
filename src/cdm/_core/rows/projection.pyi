from typing import final

from cdm._core.rows.steps import Step
from cdm._util.types import Doubles, Floats

@final
class Projection(Step):
    def __init__(
        self, mean: Doubles, directions: Doubles | None, precision: Doubles | None, weights: Doubles
    ) -> None: ...
    def apply(
        self, rows: Floats, out: Floats, sums: Doubles, factors: Doubles, threads: int
    ) -> None: ...
