import gzip
import pickle
import shutil
import struct

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from cdm import kaldi


def entry(key, values, tag=b"FV ", shape=None):
    sizes = b"".join(struct.pack("<bi", 4, size) for size in shape or np.shape(values))
    dtype = "<f4" if tag.startswith(b"F") else "<f8"
    return key + b" \0B" + tag + sizes + np.array(values, dtype).tobytes()


@pytest.fixture
def inputs(data):
    lines = [line.split() for line in (data / "input.txt").read_text().splitlines()]
    return [line[0] for line in lines], np.array([line[2:-1] for line in lines], float)


@pytest.mark.parametrize("name", ["ark", "scp", "text.ark", "text.scp"])
def test_reads_what_kaldi_wrote(data, inputs, name):
    keys, X = kaldi.read_vectors(data / f"vectors.{name}")
    assert keys == inputs[0]
    assert_array_equal(X, inputs[1].astype("f8" if "text" in name else "f4"), strict=True)
    assert X.flags.carray


def test_writes_the_bytes_that_kaldi_does(data, inputs, tmp_path):
    ark, scp = tmp_path / "vectors.ark", tmp_path / "vectors.scp"
    kaldi.write_vectors(ark, inputs[0], inputs[1].astype(">f4"), scp=scp)
    assert ark.read_bytes() == (data / "vectors.ark").read_bytes()
    assert scp.read_text().replace(str(ark), ark.name) == (data / "vectors.scp").read_text()


@given(
    st.sampled_from([32, 64]).flatmap(
        lambda width: arrays(
            f"f{width // 8}",
            array_shapes(min_dims=2, max_dims=2),
            elements=st.floats(width=width, allow_nan=False, allow_infinity=False),
        )
    ),
    st.text("aé[]:/|#", min_size=1),
    st.booleans(),
)
@example(X=np.zeros((1, 1)), stem="[", text=True)
def test_round_trip(file_of, X, stem, text):
    keys = [f"{stem}{'x' * row}" for row in range(len(X))]
    ark = file_of(b"")
    kaldi.write_vectors(ark, keys, X, text=text, scp=ark.with_suffix(".scp"))
    for path in (ark, ark.with_suffix(".scp")):
        found_keys, found = kaldi.read_vectors(path)
        assert found_keys == keys
        assert_array_equal(found.astype(X.dtype), X)


@pytest.mark.parametrize("name", ["vectors.text.ark", "vectors.scp"])
def test_text_however_saved(data, inputs, resaved, monkeypatch, name):
    monkeypatch.chdir(data)
    keys, X = kaldi.read_vectors(resaved((data / name).read_bytes()))
    assert keys == inputs[0]
    assert_allclose(X, inputs[1], rtol=1e-7)


def test_entries_of_mixed_kinds(file_of):
    parts = [entry(b"a", [1, 2]), entry(b"b", [3, 4], b"DV "), b"c  [\n 5 6.5 ]\n"]
    keys, X = kaldi.read_vectors(file_of(b"".join(parts) + entry(b"d", [[7, 8]], b"FM ")))
    assert (keys, X.tolist()) == (list("abcd"), [[1, 2], [3, 4], [5, 6.5], [7, 8]])


def test_values_that_look_like_a_header(file_of):
    values = np.frombuffer(b"bb \0BFV \4\4\0\0\0\r\n ", "<f4")
    keys, X = kaldi.read_vectors(file_of(entry(b"a", values) + entry(b"c", values)))
    assert keys == ["a", "c"]
    assert_array_equal(X, [values, values])


def test_keys_that_are_not_utf8_are_refused(file_of):
    with pytest.raises(ValueError, match="not UTF-8"):
        kaldi.read_vectors(file_of(b"Jos\xe9 [ 1 ]"))
    with pytest.raises(ValueError, match="valid Unicode"):
        kaldi.write_vectors(file_of(b""), ["Jos\udce9"], [[1]])


def test_a_key_that_text_would_change_is_refused(file_of):
    with pytest.raises(ValueError, match="invisible edge"):
        kaldi.write_vectors(file_of(b""), ["ann\xa0"], [[1]], text=True)


def test_nan_is_kept_for_the_caller_to_find(file_of):
    assert_array_equal(kaldi.read_vectors(file_of(b"a [ -nan inf ]"))[1], [[np.nan, np.inf]])


def test_scp_across_files(data, inputs, tmp_path):
    shutil.copy(data / "vectors.ark", tmp_path / "one two.ark")
    shutil.copy(data / "mean.vec", tmp_path)
    (tmp_path / "scp").write_text("x one two.ark:40\nmean mean.vec \ny one two.ark:7\n")
    keys, X = kaldi.read_vectors(tmp_path / "scp")
    assert keys == ["x", "mean", "y"]
    assert_allclose(X, [inputs[1][1], inputs[1].mean(axis=0), inputs[1][0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (entry(b"a", [1, 2]) + entry(b"b", [1, 2])[:-1], "key 'b'.*truncated"),
        (entry(b"a", [1, 2])[:9], "truncated"),
        (entry(b"a", [1], shape=[2**31 - 1]), "truncated or damaged"),
        (entry(b"a", [1], b"DM ", [2**31 - 1] * 2), "truncated or damaged"),
        (entry(b"a", [1], shape=[-1]), "expected a count"),
        (entry(b"a", []), "empty"),
        (entry(b"a", [1, 2]) * 2, "'a' more than once"),
        (entry(b"a", [1, 2]) + entry(b"b", [1]), "'b' has 1 values but 'a' has 2"),
        (entry(b"a", np.eye(2), b"FM "), "2 x 2 matrix"),
        (b"a \0BCM ...", "compressed matrix"),
        (b"a PKL" + pickle.dumps([1.0]), "pickle"),
        (entry(b"a", [1]) + b"b PKL" + pickle.dumps([1.0]), "pickle"),
        (b"a [ 1 2 ]\nb [ 1 2", "line 2.*truncated"),
        (b"a [ 1 2 ]\nb [ 1,5 2 ]", "line 2: '1,5' is not a number"),
        (b"a [ 1 2 ]\nb [ 1_5 2 ]", "'1_5' is not a number"),
        (b"a [ 1 2 ]\nb [ 1 ]", "'b' has 1 values"),
        (b"a [ 1 2 ]\nb [\n1\n2 ]", "2 x 1 matrix"),
        (b" [ 1 2 ]\n", "read_transform"),
        (gzip.compress(b"a [ 1 ]", mtime=0), "gzip"),
        (b"\na copy-vector x.ark - |\n", "line 2.*pipe"),
        (b"a vectors.ark:7[0:1]", "range"),
        (b"a vectors.ark:7\nb vectors.ark:8", "key 'b'.*damaged"),
        (b"a vectors.ark:7\nb vectors.ark:99999", "key 'b'.*truncated"),
        (b"a vectors.ark:7\nb transformed.ark:7", "'b' has 3 values"),
        (b"a\n", "line 1: expected 'key path:offset'"),
    ],
)
def test_bad_files(data, file_of, monkeypatch, content, message):
    monkeypatch.chdir(data)
    with pytest.raises(ValueError, match=message):
        kaldi.read_vectors(file_of(content))


def test_bad_paths(file_of):
    with pytest.raises(FileNotFoundError, match=r"line 1: there is no file 'gone\.ark'"):
        kaldi.read_vectors(file_of(b"a gone.ark:2"))
    with pytest.raises(ValueError, match="without 'ark,t:'"):
        kaldi.read_vectors("ark,t:x.ark")
    with pytest.raises(ValueError, match="pipe"):
        kaldi.read_vectors("gunzip -c x.gz |")
    with pytest.raises(TypeError, match="name of a file"):
        kaldi.read_vectors(None)


@pytest.mark.parametrize(
    ("keys", "X", "error", "message"),
    [
        (["a b"], [[1]], ValueError, "white space"),
        ([""], [[1]], ValueError, "empty"),
        ([1, "1"], [[1], [2]], ValueError, "more than once"),
        ("ab", [[1], [2]], TypeError, "sequence of keys"),
        ([None], [[1]], TypeError, "strings or integers"),
        (["a"], [[1], [2]], ValueError, "one key a row"),
        (["a"], [1, 2], ValueError, "reshape"),
        (["a", "b"], [[1], [2, 3]], ValueError, "different lengths"),
        (["a"], [["1"]], TypeError, "real numbers"),
        (["a"], [[1, np.nan]], ValueError, "row 0, column 1"),
    ],
)
def test_bad_arguments_leave_the_file(file_of, keys, X, error, message):
    path = file_of(b"earlier")
    with pytest.raises(error, match=message):
        kaldi.write_vectors(path, keys, X)
    assert path.read_bytes() == b"earlier"


def test_a_bad_scp_path_leaves_the_archive(file_of, tmp_path):
    path = file_of(b"earlier")
    with pytest.raises(FileNotFoundError):
        kaldi.write_vectors(path, ["a"], [[1]], scp=tmp_path / "absent" / "scp")
    with pytest.raises(ValueError, match="its own name"):
        kaldi.write_vectors(path, ["a"], [[1]], scp=path)
    assert path.read_bytes() == b"earlier"
