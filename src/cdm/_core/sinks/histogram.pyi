from typing import final

from cdm._core.sinks.sink import Sink
from cdm._util.types import Array, Doubles, FloatType, Indices

@final
class Histogram(Sink):
    def __init__(
        self,
        shape: tuple[int, int],
        dtype: FloatType,
        threads: int,
        parts: int,
        labels: Array,
        centre: float,
        spread: float,
        mirrored: bool,
    ) -> None: ...
    def result(self) -> tuple[Doubles, Indices, Indices, Indices]: ...
