import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


def turns(tmp_path, text, labels):
    (tmp_path / "segments").write_text(text)
    kaldi.write_rttm(tmp_path / "rttm", kaldi.read_segments(tmp_path / "segments"), labels)
    lines = [line.split() for line in (tmp_path / "rttm").read_text().splitlines()]
    assert {len(line) for line in lines} == {10}
    return [(line[7], int(line[2]), float(line[3]), float(line[4])) for line in lines]


def test_nested_segments_each_interrupt_the_one_around_them(tmp_path):
    found = turns(tmp_path, "a r 0 10\nb r 2 6\nc r 3 5\n", [*"abc"])
    assert found == [("a", 1, 0, 2), ("b", 1, 2, 1), ("c", 1, 3, 2), ("b", 1, 5, 1), ("a", 1, 6, 4)]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9), st.sampled_from("abc")), min_size=1)
)
def test_no_turn_and_no_speech_is_lost(tmp_path_factory, segments):
    text = "".join(f"s{i} r {s} {s + n}\n" for i, (s, n, _) in enumerate(segments))
    found = turns(tmp_path_factory.getbasetemp(), text, [own[2] for own in segments])
    for start, length, speaker in segments:
        assert any(
            who == speaker and s < start + length and start < s + n for who, _, s, n in found
        )
    for moment in np.arange(0.0101, 18, 0.1):
        spoken = {who for s, n, who in segments if s < moment < s + n}
        written = {who for who, _, s, n in found if s < moment < s + n}
        assert written <= spoken
        assert bool(written) == bool(spoken)


def test_channels_do_not_interrupt_each_other(tmp_path):
    assert turns(tmp_path, "a r 0 4\nb r 1 2 1\n", [*"ab"]) == [("a", 1, 0, 4), ("b", 2, 1, 1)]


def test_an_end_of_minus_one_is_read_but_makes_no_turn(tmp_path):
    with pytest.raises(ValueError, match="'b' runs to the end"):
        turns(tmp_path, "a r 0 4\nb r 4 -1\n", [*"ab"])
    assert kaldi.read_segments(tmp_path / "segments").ends.tolist() == [4, np.inf]


def test_a_decimal_comma_and_a_space_in_a_name_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"line 1.*comma"):
        turns(tmp_path, "a r 0,5 4,5\n", ["a"])
    segments = kaldi.Segments(("a",), np.array(["my call"]), np.zeros(1), np.ones(1))
    with pytest.raises(ValueError, match=r"'my call'.*white space"):
        kaldi.write_rttm(tmp_path / "rttm", segments, ["a"])
