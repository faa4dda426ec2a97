"""The three arrays of a Kaldi PLDA model, and its file."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._util.atomic import atomic_write
from cdm._util.types import Doubles, Floats
from cdm.kaldi._files import FilePath, file_name
from cdm.kaldi._objects import BINARY_MARK, binary_object, finite_doubles, open_object, text_object

# An eigenvalue of zero can come out negative by this share of the largest.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class PldaArrays:
    """In `transform @ (x - mean)` the covariance is I within classes and diag(psi) between."""

    mean: Doubles  # (d,)
    transform: Doubles  # (d, d), invertible
    psi: Doubles  # (d,), not negative

    @classmethod
    def checked(cls, mean: Floats, transform: Floats, psi: Floats, source: str) -> Self:
        """Copies that keep the invariants above, with the directions in decreasing order of psi."""
        size = mean.size
        if not size or (mean.shape, transform.shape, psi.shape) != ((size,), (size, size), (size,)):
            raise ValueError(
                f"{source}: the mean, transform and psi have shapes {mean.shape}, "
                f"{transform.shape} and {psi.shape}. A PLDA model needs (d,), (d, d) and (d,)."
            )
        mean = finite_doubles(mean, f"{source}: the mean")
        transform = finite_doubles(transform, f"{source}: the transform")
        psi = finite_doubles(psi, f"{source}: psi")
        if psi.min() < -_ROUNDING * max(psi.max(), 1):
            raise ValueError(
                f"{source}: psi[{psi.argmin()}] is {psi.min():g}, but a variance cannot be "
                "negative. The model is damaged: copy or train it again."
            )
        with np.errstate(all="ignore"):
            invertible = np.isfinite(np.linalg.slogdet(transform).logabsdet)
        if not invertible:
            raise ValueError(
                f"{source}: the transform is singular, so it describes no covariance. "
                "Train the model again on vectors whose columns are independent."
            )
        order = np.argsort(-psi, kind="stable")
        return cls(mean, transform[order], np.maximum(psi[order], 0))


def read_plda_arrays(path: FilePath) -> PldaArrays:
    """Read a binary or text Plda file."""
    reader = open_object(file_name(path))
    reader.expect(b"<Plda>", "a Kaldi model that starts with '<Plda>'")
    mean, transform, psi = reader.vector(), reader.matrix(), reader.vector()
    reader.expect(b"</Plda>", "'</Plda>'")
    reader.expect_end()
    return PldaArrays.checked(mean, transform, psi, reader.name)


def write_plda_arrays(path: FilePath, model: PldaArrays, *, text: bool = False) -> None:
    """Write a Plda file. Neither form loses any digits."""
    name = file_name(path)
    model = PldaArrays.checked(model.mean, model.transform, model.psi, "The model")
    arrays = map(text_object if text else binary_object, [model.mean, model.transform, model.psi])
    with atomic_write(name) as file:
        file.writelines([b"" if text else BINARY_MARK, b"<Plda> ", *arrays, b"</Plda> "])
