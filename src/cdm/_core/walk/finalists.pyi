from typing import final

from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.form import Holder
from cdm._core.sinks.sink import Sink
from cdm._util.types import Array, Floats, FloatType

MOST_K: int

@final
class Finalists(Holder):
    def __init__(
        self,
        form: Bilinear,
        codes: Array,
        steps: Floats,
        dtype: FloatType,
        sink: Sink | None = None,
        thread: int = 0,
    ) -> None: ...
