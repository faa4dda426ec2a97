from typing import final

from cdm._core.sinks.sink import Sink
from cdm._util.types import Doubles, FloatType, Indices

@final
class Softmax(Sink):
    def __init__(
        self, shape: tuple[int, int], dtype: FloatType, threads: int, parts: int
    ) -> None: ...
    def result(self) -> tuple[Doubles, Indices, Doubles]: ...
