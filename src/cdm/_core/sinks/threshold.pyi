from typing import final

from cdm._core.sinks.sink import Sink
from cdm._util.types import Floats, FloatType, Indices

@final
class Threshold(Sink):
    def __init__(
        self,
        shape: tuple[int, int],
        dtype: FloatType,
        threads: int,
        parts: int,
        threshold: float,
        most: int,
    ) -> None: ...
    def count(self) -> int: ...
    def result(self) -> tuple[Indices, Indices, Floats]: ...
