from typing import final

from cdm._core.forms.form import Holder
from cdm._util.types import Doubles, Indices

@final
class Search(Holder):
    @property
    def posteriors(self) -> Doubles: ...
    def __init__(
        self,
        rows: Doubles,
        fits: Doubles,
        means: Doubles,
        style: Doubles,
        starts: Indices,
        width: int,
        threads: int,
    ) -> None: ...
    def run(self, steps: int) -> int: ...
