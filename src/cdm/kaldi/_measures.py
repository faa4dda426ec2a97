"""Kaldi's and pyannote's PLDA models as measures, and back."""

from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import scipy

from cdm._base.measure import Measure, checked_measure
from cdm._measures.gaussian.model import GaussianModel
from cdm._measures.gaussian.scorer import GaussianScorer, Origin
from cdm._measures.gaussian.space import KALDI_NORMS, GaussianSpace
from cdm._storage.estimators import Saved, opened
from cdm._util.columns import Columns
from cdm._util.validation import check_option
from cdm._util.warn import warn
from cdm.kaldi._files import FilePath
from cdm.kaldi._plda import PldaArrays, read_plda_arrays, write_plda_arrays
from cdm.kaldi._pyannote import read_pyannote_arrays, write_pyannote_arrays

if TYPE_CHECKING:
    from cdm._measures.gaussian.estimator import GaussianCDM


def read_plda(
    path: FilePath, *, length_norm: Literal["kaldi", "kaldi-simple"] | bool = "kaldi"
) -> "GaussianCDM":
    """Read a binary or text Plda file as a measure that scores as ``ivector-plda-scoring`` does.

    The rows that share a label in a `Gallery` are averaged and counted as by ``ivector-mean`` and
    ``--num-utts``. The scores are not calibrated; see `GaussianCDM.recalibrate`.

    Parameters
    ----------
    path : str or path-like
    length_norm : "kaldi", "kaldi-simple" or bool
        The file does not say how it was scored. "kaldi" is that program's default,
        "kaldi-simple" is ``--simple-length-normalization=true`` and False is
        ``--normalize-length=false``. True normalises each row before a set is averaged.

    Returns
    -------
    GaussianCDM
        For rows of shape (n, D), where D is the model's dimension.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("plda").write_text("<Plda> [ 0 ] [ 1 ] [ 4 ] </Plda>")
    >>> cdm.kaldi.read_plda("plda", length_norm=False).similarity([[2]], [[2], [-2]]).round(1)
    array([[ 0.9, -2.7]])
    """
    return _measure(read_plda_arrays(path), length_norm)


def write_plda(measure: Measure, path: FilePath, *, text: bool = False) -> None:
    """Write a fitted `GaussianCDM` as a Plda file that Kaldi reads.

    The file holds the mean and the two covariances alone. Score it with the option that
    `read_plda` lists for the measure's ``length_norm_``. A warning names whatever no option can
    reproduce, such as the calibration; `cdm.save` keeps everything.

    Examples
    --------
    >>> cdm.kaldi.write_plda(cdm.GaussianCDM.from_params([0], [[4]], [[2]]), "plda")
    >>> cdm.kaldi.read_plda("plda", length_norm=False).psi_.round(6)
    array([2.])
    """
    write_plda_arrays(path, _arrays(measure, "Kaldi", KALDI_NORMS), text=text)


def read_pyannote(
    path: FilePath, *, length_norm: Literal["kaldi", "kaldi-simple"] | bool = False
) -> "GaussianCDM":
    """Read pyannote's ``plda.npz`` as a measure.

    It takes vectors that have been through `read_xvec_transform`. pyannote and VBx
    normalise no further, hence the default; `read_plda` explains the others. The file holds
    ``mu`` of shape (d,), ``tr`` (d, d) and ``psi`` (d,).

    Examples
    --------
    >>> np.savez("plda.npz", mu=np.zeros(2), tr=np.eye(2), psi=[4.0, 1.0])
    >>> cdm.kaldi.read_pyannote("plda.npz").psi_
    array([4., 1.])
    """
    return _measure(read_pyannote_arrays(path), length_norm)


def write_pyannote(measure: Measure, path: FilePath) -> None:
    """Write a fitted `GaussianCDM` as pyannote's ``plda.npz``, warning of what it cannot hold.

    pyannote divides by psi, so values below 1e-6 are raised to that. For a measure of d columns,
    the file holds ``mu`` of shape (d,), ``tr`` (d, d) and ``psi`` (d,).

    Examples
    --------
    >>> cdm.kaldi.write_pyannote(cdm.GaussianCDM.from_params([0], [[4]], [[2]]), "plda.npz")
    >>> cdm.kaldi.read_pyannote("plda.npz").psi_.round(6)
    array([2.])
    """
    write_pyannote_arrays(path, _arrays(measure, "pyannote", ()))


def _measure(arrays: PldaArrays, length_norm: Any) -> "GaussianCDM":
    log_det_within = -2 * float(np.linalg.slogdet(arrays.transform).logabsdet)
    projection = np.ascontiguousarray(arrays.transform.T)
    norm = check_option(length_norm, "length_norm", [*KALDI_NORMS, True, False])
    space = GaussianSpace(GaussianModel(arrays.mean, projection, arrays.psi, log_det_within), norm)
    scorer = GaussianScorer(
        space, origin=Origin(imported=True), columns=Columns("GaussianCDM", len(arrays.mean))
    )
    # As a file of ours is opened, so that scoring a list of trials does not wait for scikit-learn.
    parameters = {"shrinkage": 0, "length_norm": norm, "calibrate": False}
    saved = Saved("GaussianCDM", parameters, {"n_features_in_": len(arrays.mean)}, scorer)
    return cast("GaussianCDM", opened(saved))


def _arrays(measure: Measure, reader: str, its_norms: tuple[str, ...]) -> PldaArrays:
    gaussian = checked_measure(measure)._fitted_scorer()
    if not isinstance(gaussian, GaussianScorer):
        raise TypeError(
            f"measure must be a GaussianCDM, the only model that {reader} reads, not a "
            f"{gaussian.columns.owner}. Use cdm.save for others."
        )
    space = gaussian.space
    transform, norm = space.model.dense_projection().T, space.length_norm
    n_ignored = transform.shape[1] - len(transform)
    losses = {
        "the calibration": gaussian.calibration is not None,
        "marginal=False": not gaussian.marginal,
        f"length_norm={norm!r}": bool(norm) and norm not in its_norms,
        f"that length normalisation ignores {n_ignored} direction(s)": bool(norm and n_ignored),
    }
    if lost := [what for what, applies in losses.items() if applies]:
        warn(
            f"{reader}'s format cannot hold {', or '.join(lost)}, so its scores will differ from "
            "this measure's. cdm.save keeps everything.",
        )
    if n_ignored:
        # The transform must be square. Directions in which classes do not differ add nothing.
        directions = transform / np.linalg.norm(transform, axis=1, keepdims=True)
        padding = (
            scipy.linalg.null_space(directions, rcond=0).T * np.linalg.norm(transform, axis=1).min()
        )
        transform = np.vstack([transform, padding])
    return PldaArrays(space.model.mean, transform, np.pad(space.model.psi, (0, n_ignored)))
