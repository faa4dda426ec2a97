from typing import final

from cdm._core.discriminant import Discriminants
from cdm._core.form import Form
from cdm._types import Doubles

@final
class Local(Form):
    def __init__(
        self, models: Discriminants, nearness: Form, entries: Doubles, first_row: int = 0
    ) -> None: ...
