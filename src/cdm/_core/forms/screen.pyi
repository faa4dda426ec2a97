from collections.abc import Sequence
from typing import final

from cdm._core.forms.bounds import Bounds
from cdm._core.forms.form import Form

@final
class Screened(Form):
    def __init__(self, exact: Form, bounds: Sequence[Bounds], share: float, k: float) -> None: ...
