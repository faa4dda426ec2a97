from typing import final

from cdm._core.forms.form import Form
from cdm._util.types import Doubles, Floats, Indices

@final
class Spreads(Form):
    def __init__(
        self,
        queries: Floats,
        query_size: float,
        means: Doubles,
        scatters: Doubles | None,
        sizes: Indices | None,
        kappa: Doubles,
        shape: Doubles,
        row_bias: Doubles,
        column_bias: Doubles,
    ) -> None: ...
