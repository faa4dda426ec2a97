from typing import final

from cdm._core.forms.form import Form
from cdm._util.types import Array, Doubles

@final
class Lookup(Form):
    def __init__(
        self,
        tables: Doubles,
        query_codes: Array,
        entry_codes: Array,
        query_vectors: Doubles,
        entry_vectors: Doubles,
        product: bool,
        squared: bool,
    ) -> None: ...
