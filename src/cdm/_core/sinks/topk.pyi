from typing import final

from cdm._core.sinks.sink import Sink
from cdm._util.types import Floats, FloatType, Indices

@final
class TopK(Sink):
    def __init__(
        self, shape: tuple[int, int], dtype: FloatType, threads: int, parts: int, k: int
    ) -> None: ...
    def result(self) -> tuple[Floats, Indices]: ...
