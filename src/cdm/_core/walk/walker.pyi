from typing import final

from cdm._core.forms.form import Holder
from cdm._core.walk.finalists import Finalists
from cdm._core.walk.lists import Lists
from cdm._util.types import Doubles, Indices

N_CLUES: int

@final
class Rule(Holder):
    def __init__(self, ks: Indices, weights: Doubles, deviations: float) -> None: ...
    @property
    def k(self) -> int: ...

@final
class Walker(Holder):
    def __init__(self, finalists: Finalists, lists: Lists) -> None: ...
