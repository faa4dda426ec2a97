"""Saving and loading: ``tree`` turns objects into JSON and arrays, ``container`` holds those."""

import os
from typing import Any

from cdm._base.measure import Measure
from cdm._base.parts import unfrozen
from cdm._gallery.gallery import Gallery
from cdm._heldout import calibrator as calibration
from cdm._measures.gaussian import estimate, model, shrinkage, statistics, summary
from cdm._storage import container, tree
from cdm._util.saveable import saved_as

for _part in (
    calibration.Calibration,
    estimate.Estimate,
    model.GaussianModel,
    model.LowRankProjection,
    shrinkage.Shrinkage,
    statistics.ClassStatistics,
    summary.Summary,
):
    saved_as(_part.__name__)(_part)


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a measure or a gallery to one file, without pickle.

    Every later release opens the file. If writing fails, an earlier file at ``path`` is intact.
    A measure that holds your own callable, estimator or subclass is refused: use pickle or skops.

    Examples
    --------
    >>> import tempfile, pathlib
    >>> measure = cdm.GaussianCDM.from_params([0], [[4]], [[1]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "people.cdm")
    ...     cdm.save(cdm.Gallery(measure, [[1], [-2]], ["ada", "bo"]), path)
    ...     cdm.load(path).labels.tolist()
    ['ada', 'bo']
    """
    obj = unfrozen(obj)
    if not isinstance(obj, Measure | Gallery):
        raise TypeError(
            f"obj must be a measure or a Gallery, not {type(obj).__name__}: "
            "call cdm.save(obj, path). For anything else, use pickle or skops."
        )
    container.write(path, *tree.flatten(obj))


def load(path: str | os.PathLike[str], *, mmap: bool = False, verify: bool | None = None) -> Any:
    """Read the measure or gallery that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
    mmap : bool
        Leave the arrays in the file, so that a gallery larger than memory can be searched.
        ``add`` and ``remove`` bring it into memory, and never change the file.
    verify : bool, optional
        Check the arrays' checksums, which reads them all. By default, yes unless ``mmap``.

    Raises
    ------
    ValueError
        If the file is truncated, altered, foreign or of a newer format; the message says which.
    """
    root, arrays = container.read(path, mmap, not mmap if verify is None else verify)
    try:
        obj = tree.rebuild(root, arrays)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as e:
        raise container.altered(path, f"its contents make no sense ({e})") from None
    if not isinstance(obj, Measure | Gallery):
        raise container.altered(path, "it holds neither a measure nor a gallery")
    return obj
