from typing import final

from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.form import Holder
from cdm._core.sinks.sink import Sink
from cdm._core.walk.lists import Lists
from cdm._core.walk.walker import Rule
from cdm._util.types import Array, Doubles, Floats, FloatType, Indices

@final
class Batch(Holder):
    def __init__(
        self,
        form: Bilinear,
        codes: Array,
        steps: Floats,
        lists: Lists,
        rule: Rule,
        dtype: FloatType,
        threads: int,
        own: Indices | None = None,
        sink: Sink | None = None,
        traced: bool = False,
    ) -> None: ...
    @property
    def scores(self) -> Floats: ...
    @property
    def columns(self) -> Indices: ...
    @property
    def rounds(self) -> Array: ...
    @property
    def clues(self) -> Doubles: ...
    def run(self, work: float) -> int: ...
