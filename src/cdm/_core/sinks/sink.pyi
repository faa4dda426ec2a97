from typing import final

from typing_extensions import disjoint_base

from cdm._core.forms.form import Holder
from cdm._util.types import Floats

@disjoint_base
class Sink(Holder):
    @property
    def n_rows(self) -> int: ...
    @property
    def n_columns(self) -> int: ...
    @property
    def threads(self) -> int: ...
    @property
    def parts(self) -> int: ...

@final
class Matrix(Sink):
    def __init__(self, out: Floats, threads: int, parts: int) -> None: ...
