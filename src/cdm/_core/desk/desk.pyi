from collections.abc import Callable
from typing import final

from cdm._core.desk.intake import Intake
from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.form import Form, Holder
from cdm._core.walk.finalists import Finalists
from cdm._core.walk.walker import Rule, Walker
from cdm._util.types import Array, Doubles, Floats, Indices

def repeats(rows: Floats) -> bool: ...

@final
class Station(Holder):
    def __init__(
        self,
        form: Bilinear,
        outer: Form,
        finalists: Finalists | None = None,
        walker: Walker | None = None,
    ) -> None: ...

@final
class Desk(Holder):
    def __init__(
        self,
        intake: Intake,
        station: Callable[[bool], Station],
        n_columns: int,
        weights: Doubles,
        maps: Doubles,
        extremes: tuple[float, float],
        magnitudes: tuple[float, float, float],
    ) -> None: ...
    def matrix(self, X: Array) -> Floats | None: ...
    def between(self, X: Array, Y: Array) -> Floats | None: ...
    def best(self, X: Array, k: int, rule: Rule | None = None) -> tuple[Floats, Indices] | None: ...
