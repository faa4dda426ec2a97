from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from cdm._core.forms.form import Holder

WORD: np.dtype[np.void]

@final
class Texts(Holder):
    def __init__(self, texts: list[str], threads: int) -> None: ...
    def words(
        self, skipped_starts: NDArray[np.int64], skipped: NDArray[Any]
    ) -> tuple[
        NDArray[np.uint64], NDArray[np.int64], NDArray[Any], NDArray[np.int64], NDArray[np.uint8]
    ]: ...
    def hashes(self) -> NDArray[np.uint64]: ...
    def grams(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]: ...
