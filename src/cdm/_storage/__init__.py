"""Saving and loading: ``tree`` turns records into JSON and arrays, ``container`` holds those."""

import os
from dataclasses import replace
from typing import Any

from cdm._base.measure import Measure, unfrozen
from cdm._gallery.gallery import Gallery
from cdm._gallery.state import State
from cdm._storage import container, tree
from cdm._storage.estimators import Saved, opened
from cdm._util.validation import check_option, is_instance

_NONSENSE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def save(obj: Any, path: str | os.PathLike[str], *, resumable: bool = False) -> None:
    """Write a measure, a gallery, a classifier or a calibrator to one file, without pickle.

    Every later release opens the file. If writing fails, an earlier file at ``path`` is intact.
    A measure that holds your own callable, estimator or subclass is refused: use pickle or skops.

    Parameters
    ----------
    obj : measure, Gallery, classifier or Calibrator
    path : str or path-like
    resumable : bool
        Keep what ``partial_fit`` needs to go on after `load`. That includes training rows.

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
    if isinstance(obj, Gallery):
        obj = obj.__getstate__()
    elif not (isinstance(obj, Measure) or is_instance(obj, "cdm._base.estimator", "Estimator")):
        raise TypeError(
            f"obj must be a measure, a Gallery or a classifier of cdm, not {type(obj).__name__}: "
            "call cdm.save(obj, path). For anything else, use pickle or skops."
        )
    container.write(path, *tree.flatten(obj, check_option(resumable, "resumable", [True, False])))


def load(path: str | os.PathLike[str], *, mmap: bool = False, verify: bool = True) -> Any:
    """Read the measure, gallery or classifier that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
    mmap : bool
        Leave the arrays in the file, so that a gallery larger than memory can be searched.
        A later change may bring it into memory, and never touches the file.
    verify : bool
        Check the arrays' checksums, which reads them all once. False skips the arrays of floats and
        bytes, which are nearly all of a gallery, so that damage there goes unnoticed.

    Raises
    ------
    ValueError
        If the file is truncated, altered, foreign or of a newer format; the message says which.

    Examples
    --------
    >>> cdm.save(cdm.GaussianCDM.from_params([0], [[4]], [[1]]), "measure.cdm")
    >>> cdm.load("measure.cdm").similarity([[1]], [[1], [2]]).shape
    (1, 2)
    """
    version, root, arrays = container.read(path, mmap, verify is not False)
    try:
        if version == 1:
            from cdm._storage import format1  # needed by no other file

            return _opened(format1.converted(root, arrays))
        return _opened(tree.rebuild(root, arrays))
    except _NONSENSE as error:
        raise container.altered(path, f"its contents make no sense ({error})") from None


def _opened(record: Any) -> Any:
    if isinstance(record, Saved):
        return opened(record)
    if not isinstance(record, State):
        raise ValueError("it holds neither an estimator nor a gallery")
    state = replace(record, measure=_opened(record.measure))
    state.check()
    gallery = Gallery.__new__(Gallery)
    gallery.__setstate__(state)
    return gallery
