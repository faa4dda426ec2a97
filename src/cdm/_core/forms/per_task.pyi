from typing import final

from cdm._core.forms.form import Form
from cdm._util.types import Array, Doubles

@final
class Mismatches(Form):
    def __init__(
        self, queries: Array, entries: Array, weights: Doubles | None, scale: float
    ) -> None: ...

@final
class SquaredDifferences(Form):
    def __init__(
        self, queries: Doubles, entries: Doubles, weights: Doubles, root: bool = False
    ) -> None: ...

@final
class Sum(Form):
    def __init__(self, first: Form, second: Form) -> None: ...
