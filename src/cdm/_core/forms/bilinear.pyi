from typing_extensions import disjoint_base

from cdm._core.forms.form import Form
from cdm._util.types import Array, Doubles, Floats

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
    ) -> None: ...
    @property
    def depth(self) -> int: ...
    @property
    def n_groups(self) -> int: ...
