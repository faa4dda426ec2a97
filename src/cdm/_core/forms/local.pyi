from typing import final

from cdm._core.forms.form import Form
from cdm._core.rows.discriminant import Discriminants
from cdm._util.types import Doubles

@final
class Local(Form):
    def __init__(
        self, models: Discriminants, nearness: Form, entries: Doubles, first_row: int = 0
    ) -> None: ...
