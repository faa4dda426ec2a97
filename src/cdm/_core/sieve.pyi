from typing import final

from cdm._core.forms.bounds import Bounds
from cdm._core.forms.form import Holder
from cdm._core.sinks.sink import Sink
from cdm._util.types import Floats, Indices

@final
class Sieve(Holder):
    def __init__(
        self,
        bounds: Bounds,
        sink: Sink,
        k: int,
        capacity: int,
        doubt: float,
        share: float,
        credit: float,
        own: Indices | None = None,
    ) -> None: ...
    @property
    def floors(self) -> Floats: ...
    def run(self, tasks: Indices, mirrored: bool = False) -> bool: ...
    def join_parts(self) -> None: ...
    def finish(self, first_row: int, row_stop: int) -> bool: ...
