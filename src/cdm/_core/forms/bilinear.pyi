from typing import final

from typing_extensions import disjoint_base

from cdm._core.forms.form import Form, Holder
from cdm._util.types import Array, Doubles, Floats, Indices

@final
class Picks(Holder):
    def __init__(self, rows: Indices) -> None: ...
    @property
    def count(self) -> int: ...
    @property
    def limit(self) -> int: ...

@disjoint_base
class Bilinear(Form):
    def __init__(
        self,
        queries: Floats,
        entries: Floats,
        row_bias: Doubles | None = None,
        column_bias: Doubles | None = None,
        weights: Floats | None = None,
        groups: Array | None = None,
        maps: Doubles | None = None,
        picks: Picks | None = None,
    ) -> None: ...
    @property
    def depth(self) -> int: ...
    @property
    def n_groups(self) -> int: ...
    @property
    def n_stored(self) -> int: ...
