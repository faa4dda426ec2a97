"""pyannote's `plda.npz`: Kaldi's three arrays under the names mu, tr and psi."""

import numpy as np

from cdm._util.atomic import atomic_write
from cdm.kaldi._files import FilePath, file_name
from cdm.kaldi._npz import read_npz
from cdm.kaldi._plda import PldaArrays

# pyannote divides by psi and inverts the result; much below this, rounding turns it negative.
SMALLEST_PSI = 1e-6


def read_pyannote_arrays(path: FilePath) -> PldaArrays:
    name = file_name(path)
    mean, transform, psi = read_npz(name, ["mu", "tr", "psi"], "plda.npz")
    return PldaArrays.checked(mean, transform, psi, name)


def write_pyannote_arrays(path: FilePath, model: PldaArrays) -> None:
    name = file_name(path)
    model = PldaArrays.checked(model.mean, model.transform, model.psi, "The model")
    with atomic_write(name) as file:
        np.savez(file, mu=model.mean, tr=model.transform, psi=np.maximum(model.psi, SMALLEST_PSI))
