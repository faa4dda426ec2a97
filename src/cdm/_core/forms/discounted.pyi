from typing import final

from cdm._core.forms.form import Form
from cdm._util.types import Mask

@final
class Discounted(Form):
    def __init__(self, inner: Form, rows: Mask, columns: Mask) -> None: ...
