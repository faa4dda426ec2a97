from collections.abc import Sequence

from typing_extensions import disjoint_base

from cdm._core.forms.form import Holder
from cdm._util.types import Doubles, Floats, Indices

def sum_errors(rows: Floats, starts: Indices, threads: int) -> Doubles: ...
def without_last_classes(rows: Floats, starts: Indices, threads: int) -> Floats: ...

@disjoint_base
class Losses(Holder):
    def __init__(
        self, starts: Indices, matrices: Sequence[Doubles | None], weights: Doubles
    ) -> None: ...
    def costs(self, rows: Floats, out: Floats, summary: Doubles | None, threads: int) -> None: ...
