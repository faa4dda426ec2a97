from typing import final

from cdm._core.forms.form import Form
from cdm._util.types import Doubles

@final
class Rescaled(Form):
    def __init__(self, inner: Form, rows: Doubles, columns: Doubles) -> None: ...
