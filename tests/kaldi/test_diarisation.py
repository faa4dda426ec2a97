import numpy as np
import pytest

from cdm import kaldi

LINES = "b one 0.75 2.25\na one 0 1.5\nc one 1.5 3\nd one 5 9\ne one 6 7\nf two 0 1e0\n"


def read(tmp_path, text, keys=None):
    (tmp_path / "segments").write_bytes(text.encode())
    return kaldi.read_segments(tmp_path / "segments", keys)


@pytest.mark.parametrize("text", [LINES, "\ufeff" + LINES.replace("\n", "\r\n").replace(" ", "\t")])
def test_overlapping_segments_become_turns(tmp_path, text):
    kaldi.write_rttm(tmp_path / "rttm", read(tmp_path, text), np.array([0, 0, 1, 1, 0, 0]))
    words = [line.split() for line in (tmp_path / "rttm").read_text().splitlines()]
    assert [(w[1], float(w[3]), float(w[4]), w[7]) for w in words] == [
        ("one", 0, 1.875, "0"),
        ("one", 1.875, 1.125, "1"),
        ("one", 5, 1, "1"),
        ("one", 6, 1, "0"),
        ("one", 7, 2, "1"),
        ("two", 0, 1, "0"),
    ]
    assert {(len(w), w[0], w[2]) for w in words} == {(10, "SPEAKER", "1")}


def test_segments_follow_the_keys(tmp_path):
    segments = read(tmp_path, LINES, ["f", "a"])
    assert (segments.keys, segments.recordings.tolist()) == (("f", "a"), ["two", "one"])
    with pytest.raises(ValueError, match=r"no line for 1 of the keys, as 'z'"):
        read(tmp_path, LINES, ["z"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a one 0,5 1,5", "line 1.*decimal point"),
        ("a one 0 1\nb one 3 2", "line 2.*does not end after"),
        ("a one 0 nan", "line 1"),
        ("a one 0", "3 column"),
        ("a one 0 1\na one 1 2", "more than once"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("labels", "message"), [([0], "1 labels for 6"), (["a b"] * 6, "white space")]
)
def test_bad_labels_write_nothing(tmp_path, labels, message):
    with pytest.raises(ValueError, match=message):
        kaldi.write_rttm(tmp_path / "rttm", read(tmp_path, LINES), labels)
    assert not (tmp_path / "rttm").exists()
