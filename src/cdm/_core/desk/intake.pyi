from typing import final

from cdm._core.forms.form import Holder
from cdm._core.rows.steps import Step
from cdm._util.types import Array, Doubles, FloatType

FEW: int

def few_rows(X: object) -> Array | None: ...

@final
class Intake(Holder):
    def __init__(
        self,
        features: Step,
        biases: Step,
        depth: int,
        rounds_first: bool,
        length_weights: Doubles,
        longest_short: float,
        dtype: FloatType,
        guard: Step | None = None,
        quiet: Doubles | None = None,
        refuses_zeros: bool = False,
    ) -> None: ...
