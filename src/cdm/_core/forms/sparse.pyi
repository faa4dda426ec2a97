from typing import final

from cdm._core.forms.form import Form, Holder
from cdm._core.sinks.sink import Sink
from cdm._util.types import Array, Doubles, Floats, Indices

@final
class Rows(Holder):
    @property
    def count(self) -> int: ...
    @property
    def width(self) -> int: ...
    def __init__(self, starts: Indices, columns: Array, values: Floats, width: int) -> None: ...

@final
class Sparse(Form):
    def __init__(self, queries: Rows, entries: Rows, scale: float, offset: float) -> None: ...

@final
class Inverted(Holder):
    def __init__(
        self, queries: Rows, lists: Rows, scale: float, offset: float, budget: float = ...
    ) -> None: ...
    def fill(self, first_row: int, out: Doubles, threads: int) -> None: ...
    def feed(
        self,
        sink: Sink,
        first_row: int,
        row_stop: int,
        own: Indices | None,
        later_only: bool,
        most_zeros: int,
    ) -> bool: ...
