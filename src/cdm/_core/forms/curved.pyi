from typing import final

from cdm._core.forms.form import Form
from cdm._util.types import Doubles

@final
class Curved(Form):
    def __init__(self, inner: Form, knots: Doubles, values: Doubles, slopes: Doubles) -> None: ...
