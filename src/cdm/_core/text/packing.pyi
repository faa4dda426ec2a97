from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from cdm._core.forms.form import Holder
from cdm._core.text.records import Records

@final
class Packer(Holder):
    def __init__(self, fields: list[tuple[Any, ...]], n_rows: int, threads: int) -> None: ...
    def separate(self) -> tuple[NDArray[np.int64], NDArray[np.uint64]]: ...
    def sharing(self) -> Records: ...
