from typing import final

from cdm._core.forms.form import Holder
from cdm._util.types import Doubles, Indices

@final
class Discriminants(Holder):
    def __init__(
        self,
        queries: Doubles,
        rows: Doubles,
        labels: Indices,
        n_classes: int,
        neighbours: Indices,
        loss: Doubles | None,
        threads: int,
    ) -> None: ...
    @property
    def n_queries(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def most_classes(self) -> int: ...
    @property
    def worst_loss(self) -> float: ...
    @property
    def loss_range(self) -> float: ...
