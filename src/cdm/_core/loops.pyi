from typing import final

from cdm._core.forms.form import Form, Holder
from cdm._core.sinks.sink import Sink
from cdm._util.types import Floats, Indices

TILE_COLUMNS: int

@final
class Scan(Holder):
    def __init__(
        self, form: Form, sink: Sink, own: Indices | None = None, later_only: bool = False
    ) -> None: ...
    def run(self, first_row: int, row_stop: int, first_column: int, column_stop: int) -> bool: ...

@final
class Listing(Holder):
    def __init__(self, form: Form, pairs: Indices, out: Floats, threads: int) -> None: ...

def listed(form: Form, pairs: Indices, out: Floats, threads: int) -> None: ...
