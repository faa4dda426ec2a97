"""Reading and writing keyed vectors."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np
from numpy.typing import ArrayLike

from cdm._util.atomic import atomic_write
from cdm._util.types import Floats
from cdm._util.validation import answer_dtype, as_numbers
from cdm.kaldi._ark import is_ark, read_ark
from cdm.kaldi._files import FilePath, file_name, without_unseen
from cdm.kaldi._keys import check_keys, decode_keys, encode_keys, first_repeat
from cdm.kaldi._objects import BINARY_MARK, binary_header, read_objects, text_object
from cdm.kaldi._scp import read_scp

_OBJECT_WITHOUT_KEY = re.compile(rb"\s*(?:\0B|<Plda>|\[\s[-+.\w\s]*\])")


def read_vectors(path: FilePath) -> tuple[list[str], Floats]:
    r"""Read the vectors in a Kaldi archive (ark), or those that a script file (scp) points to.

    Parameters
    ----------
    path : str or path-like
        A binary or text ark, or an scp. A relative path inside an scp is tried from the working
        directory, as in Kaldi, then from the scp's own. A matrix of one row counts as a vector.

    Returns
    -------
    keys : list of str
        In the file's order.
    X : ndarray of shape (len(keys), n_features)
        float32 if every vector is stored as binary float32, else float64. NaN and infinity are
        kept, so that you can find and drop those rows.

    Raises
    ------
    ValueError
        If the file is empty, truncated or foreign, repeats a key, mixes lengths, or holds a pipe
        or a pickle.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cdm import kaldi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "xvector.ark")
    ...     _ = path.write_text("ann [ 1 2.5 ]\nbob [ 0 -1 ]\n")
    ...     keys, X = kaldi.read_vectors(path)
    >>> keys, X.tolist()
    (['ann', 'bob'], [[1.0, 2.5], [0.0, -1.0]])
    """
    name = file_name(path)
    data = read_objects(name)
    if _OBJECT_WITHOUT_KEY.match(data):
        raise ValueError(
            f"{name} holds one Kaldi object with no key, not an archive. "
            "Use read_transform for a mean or a matrix, and read_plda for a model."
        )
    raw_keys, vectors = (read_ark if is_ark(data) else read_scp)(data, name)
    keys = decode_keys(raw_keys, name)
    if (repeat := first_repeat(keys)) is not None:
        raise ValueError(f"{name} has the key {repeat!r} more than once. Remove or rename one.")
    return keys, vectors


def write_vectors(
    path: FilePath,
    keys: Iterable[str | int],
    X: ArrayLike,
    *,
    text: bool = False,
    scp: FilePath | None = None,
) -> None:
    """Write vectors to a Kaldi archive, and optionally a script file that indexes it.

    Parameters
    ----------
    path : str or path-like
        The archive.
    keys : sequence of str or int
        One for each row: distinct, and without white space.
    X : array-like of shape (n_rows, n_features)
        Finite values. float32 and float16 are stored as float32, all else as float64. Kaldi
        reads both.
    text : bool, default=False
        Write text, with enough digits to lose nothing, instead of binary.
    scp : str or path-like, optional
        The script file. It names the archive by its absolute path.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cdm import kaldi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ark, scp = pathlib.Path(folder, "xvector.ark"), pathlib.Path(folder, "xvector.scp")
    ...     kaldi.write_vectors(ark, ["ann", "bob"], [[1, 2.5], [0, -1]], scp=scp)
    ...     kaldi.read_vectors(scp)[0]
    ['ann', 'bob']
    """
    name = file_name(path)
    script = None if scp is None else file_name(scp, "scp")
    if script is not None and os.path.realpath(script) == os.path.realpath(name):
        raise ValueError(f"scp and path are both {name}. Give the script file its own name.")
    raw_keys = encode_keys(names := check_keys(keys, "keys"))
    if (text or script) and (odd := [key for key in names if without_unseen(key) != key]):
        raise ValueError(
            f"keys has {odd[0]!r}, whose invisible edge would be lost in a text file. Strip it."
        )
    vectors = _check_vectors(X, len(raw_keys))
    header = BINARY_MARK + binary_header(vectors.shape[1:], vectors.itemsize)
    location = os.fsencode(os.path.abspath(name))

    with ExitStack() as stack:
        # Entered first, so replaced last: the index never gets ahead of its archive.
        index = None if script is None else stack.enter_context(atomic_write(script))
        archive = stack.enter_context(atomic_write(name))
        written = 0
        for key, vector in zip(raw_keys, vectors, strict=True):
            if index is not None:
                index.write(b"%s %s:%d\n" % (key, location, written + len(key) + 1))
            value = text_object(vector) if text else header + vector.tobytes()
            written += archive.write(b"%s %s" % (key, value))
        if index is not None:
            index.flush()  # a full disk must show before the archive is replaced


def _check_vectors(X: ArrayLike, n_keys: int) -> Floats:
    X = as_numbers(X, "X")
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError("X has rows of different lengths. Give a 2-D array.") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"X must be a dense array of real numbers, got dtype {array.dtype}.")
    if array.ndim != 2 or array.size == 0:
        raise ValueError(
            f"X must be 2-D and not empty, got shape {array.shape}. "
            "Write one vector as X.reshape(1, -1)."
        )
    if len(array) != n_keys:
        raise ValueError(f"X has {len(array)} rows but keys has {n_keys}. Give one key a row.")
    if not (finite := np.isfinite(array)).all():
        row, column = np.argwhere(~finite)[0]
        raise ValueError(f"X has NaN or infinity in row {row}, column {column}. Drop that row.")
    return array.astype(answer_dtype(array).newbyteorder("<"), copy=False)
