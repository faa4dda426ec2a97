from typing import Any, final

from cdm._core.forms.form import Form
from cdm._util.types import Doubles

def summed_overlaps(alpha: Doubles, a: float, others: Doubles) -> Doubles: ...

@final
class SharedCounts(Form):
    def __init__(
        self,
        queries: Any,
        query_totals: Doubles,
        entries: Any,
        entry_totals: Doubles,
        alpha: Doubles,
        concentration: float,
        rising: Doubles,
    ) -> None: ...
