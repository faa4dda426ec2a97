from collections.abc import Sequence
from typing import final

from cdm._core.forms.form import Form

@final
class LogSumExp(Form):
    def __init__(self, terms: Sequence[Form]) -> None: ...
