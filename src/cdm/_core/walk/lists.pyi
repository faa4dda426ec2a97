from typing import Any, final

from cdm._core.forms.form import Holder
from cdm._util.types import Array, Indices

BLOCK: int

@final
class Lists(Holder):
    def __init__(
        self,
        centres: Any,
        blocks: Any,
        n_columns: int,
        columns: Array,
        sizes: Indices,
        loose: Indices,
        groups: Array | None = None,
        usual_group: int = 0,
    ) -> None: ...
    @property
    def count(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def n_columns(self) -> int: ...
