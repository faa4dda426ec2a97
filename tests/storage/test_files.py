"""Damaged, foreign and hostile files, and saving that fails."""

import errno
import json
import os
import pickle
import re
import struct
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import cdm
from cdm._engine.partitions import partitions
from cdm._storage import container

from support.inside import index_of

MEASURE = cdm.GaussianCDM.from_params([0, 1], [[4, 1], [1, 2]], np.eye(2))
ROWS = np.array([[0, 1], [2, 2], [3, -1]], "f4")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def good(folder):
    cdm.save(cdm.Gallery(MEASURE, ROWS, ["a", "b", "a"]), folder / "good")
    return (folder / "good").read_bytes()


def load(folder, contents, **options):
    (folder / "probe").unlink(missing_ok=True)
    (folder / "probe").write_bytes(contents)
    return cdm.load(folder / "probe", **options)


def header_of(contents):
    return json.loads(contents[36 : 36 + struct.unpack_from("<Q", contents, 16)[0]])


def rewritten(contents, header, version=container.VERSION):
    """The file with another header, and checksums that vouch for it."""
    start = 36 + struct.unpack_from("<Q", contents, 16)[0]
    text, arrays = json.dumps(header).encode(), contents[start + -start % 64 :]
    body = text + bytes(-(36 + len(text)) % 64) + arrays
    preamble = contents[:8] + struct.pack(
        "<IIQQ", version, zlib.crc32(text), len(text), 36 + len(body)
    )
    return preamble + struct.pack("<I", zlib.crc32(preamble)) + body


def test_every_truncation_is_reported(folder, good):
    for length in [*range(100), *range(100, len(good), 37), len(good) - 1]:
        with pytest.raises(ValueError, match="truncated"):
            load(folder, good[:length])


def test_every_altered_byte_is_reported(folder, good):
    for position in range(8, len(good)):
        with pytest.raises(ValueError, match="altered"):
            load(folder, good[:position] + bytes([good[position] ^ 4]) + good[position + 1 :])
    with pytest.raises(ValueError, match="altered"):
        load(folder, good + b"\n")


def test_foreign_and_newer_files_are_told_apart(folder, good):
    with pytest.raises(ValueError, match="not a cdm file"):
        load(folder, pickle.dumps(MEASURE))
    assert len(load(folder, rewritten(good, header_of(good)))) == 2
    with pytest.raises(ValueError, match=r"version 99, newer.*Upgrade"):
        load(folder, rewritten(good, header_of(good), version=99))


def test_mapped_arrays_are_aligned_and_stay_in_the_file(folder, good):
    for column in index_of(load(folder, good, mmap=True)).entries.columns.values():
        assert column.ctypes.data % 64 == 0
        assert not column.flags.owndata


@pytest.mark.parametrize("row", [["<f8", [10**12], 0], ["<f8", [10**12, 0], 0], ["|O", [1], 0]])
def test_a_header_cannot_ask_for_memory_or_objects(folder, good, row):
    header = header_of(good)
    header["arrays"][0] = row
    with pytest.raises(ValueError, match="altered"):
        load(folder, rewritten(good, header))


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "disk full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch, failure):
    cdm.save(MEASURE, tmp_path / "measure")
    earlier = (tmp_path / "measure").read_bytes()

    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        cdm.save(cdm.Gallery(MEASURE, ROWS), tmp_path / "measure")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize(
    "labels",
    [
        ["é", "", "a b"],
        [b"x", b"y", b"z"],
        [1, "1", 2.5],
        [True, False, True],
        np.array([3, 1, 2], ">u2"),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]"),
        np.array(["a", "b", "c"], np.dtypes.StringDType()),
    ],
)
def test_labels_of_any_type_come_back(tmp_path, labels):
    gallery = cdm.Gallery(MEASURE, ROWS, labels)
    cdm.save(gallery, tmp_path / "gallery")
    loaded = cdm.load(tmp_path / "gallery")
    assert loaded.labels.tolist() == gallery.labels.tolist()
    assert loaded.index(labels).tolist() == gallery.index(labels).tolist()


def test_swapped_arguments_are_explained(tmp_path):
    with pytest.raises(TypeError, match=r"cdm.save\(obj, path\)"):
        cdm.save(tmp_path / "measure", MEASURE)


def test_the_version_is_written(good):
    assert struct.unpack_from("<I", good, 8) == (container.VERSION,)


def test_parameters_that_are_pandas_objects_are_saved(folder):
    X, y = pd.DataFrame({"a": np.arange(40.0) % 7, "b": np.arange(40) % 4}), np.arange(40) % 2
    for measure in [
        cdm.FeatureCDM(categorical=X.columns[1:]),
        cdm.PosteriorCDM(loss=pd.DataFrame([[0, 3], [1, 0]])),
        cdm.Preprocessed(cdm.kaldi.VectorTransformer(X.mean()), cdm.PosteriorCDM()),
    ]:
        expected = measure.fit(X, y).similarity(X)
        cdm.save(measure, folder / "pandas")
        loaded = cdm.load(folder / "pandas")
        assert np.array_equal(loaded.similarity(X), expected)
        assert np.array_equal(clone(loaded).fit(X, y).similarity(X), expected)


@pytest.mark.parametrize("name", ["gaussian", "modes", "partitioned", "text"])
def test_a_flipped_bit_is_found_and_without_verifying_can_only_be_in_a_float(name, folder):
    path = Path(__file__).parent / "version2" / f"{name}.cdm"
    good = path.read_bytes()
    position = 36 + int.from_bytes(good[16:24], "little")
    for array in container.read(path, False, True)[2]:
        start = position + -position % 64
        position = start + array.nbytes
        if array.size:
            # The highest byte of the first element, which makes a count the largest.
            damaged = bytearray(good)
            damaged[start + min(array.itemsize, 4) - 1] ^= 0x08
            with pytest.raises(ValueError, match="checksum"):
                load(folder, bytes(damaged), mmap=True)
            if array.dtype.kind == "f":
                assert load(folder, bytes(damaged), mmap=True, verify=False).labels.size
            elif array.itemsize > 1:
                with pytest.raises(ValueError, match="checksum"):
                    load(folder, bytes(damaged), mmap=True, verify=False)


@pytest.mark.parametrize("row", [2**27, -1, -2])
def test_a_slot_of_no_entry_is_refused_under_a_sound_checksum(folder, row):
    gallery = cdm.load(Path(__file__).parent / "version2/partitioned.cdm")
    with mock.patch.multiple(partitions, LEAST_ENTRIES=0, _QUERIES=20):
        gallery.partition()
    cdm.save(gallery, folder / "sound")
    _, root, arrays = container.read(folder / "sound", False, True)
    number = int(re.search(r'"sketches": [^]]*\], "rows": \["array", (\d+)', json.dumps(root))[1])
    arrays[number][0] = row
    container.write(folder / "forged", root, arrays)
    with pytest.raises(ValueError, match="disagree"):
        cdm.load(folder / "forged")
