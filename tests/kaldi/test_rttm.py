"""Reading RTTM, and the diarisation error rate."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdm import kaldi, metrics

CLEAN = (
    "SPEAKER call 1 0.5 2 <NA> <NA> josé <NA> <NA>\nSPEAKER call 2 2 1.5 <NA> <NA> bo <NA> <NA>\n"
)
TURNS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12), st.integers(0, 2)), max_size=6)


def side(turns):
    starts, lengths, speakers = np.array(turns, float).reshape(-1, 3).T
    keys, names = tuple(map(str, range(len(turns)))), np.full(len(turns), "call")
    return kaldi.Segments(keys, names, starts, starts + lengths), speakers


@given(TURNS, TURNS, st.integers(0, 1), st.booleans())
def test_the_error_is_that_of_a_count_second_by_second(true, found, collar, skip_overlap):
    edges = [edge for start, length, _ in true for edge in (start, start + length)]
    seconds = [
        [
            {who for start, length, who in turns if start < time < start + length}
            for turns in (true, found)
        ]
        for time in np.arange(44) + 0.5
        if all(abs(time - edge) > collar for edge in edges)
    ]
    seconds = [own for own in seconds if not skip_overlap or len(own[0]) < 2]
    arguments = {"collar": collar, "skip_overlap": skip_overlap}
    if not (spoken := sum(len(own) for own, _ in seconds)):
        with pytest.raises(ValueError, match="reference"):
            metrics.der(side(true), side(found), **arguments)
        return
    wrong = min(
        sum(max(len(a), len(b)) - len(a & {names[who] for who in b}) for a, b in seconds)
        for names in permutations(range(3))
    )
    assert metrics.der(side(true), side(found), **arguments) == pytest.approx(wrong / spoken)


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(" ", "\t").encode("utf-16"),
        (";; a comment\nSPKR-INFO call 1 <NA> <NA> <NA> unknown bo <NA>\n\n" + CLEAN).encode(),
        CLEAN.replace(" <NA>\n", "\n").strip().encode(),
    ],
)
def test_a_file_as_people_save_it(contents, tmp_path):
    (tmp_path / "in").write_bytes(contents)
    turns, speakers = kaldi.read_rttm(tmp_path / "in")
    assert (turns.ends.tolist(), speakers.tolist()) == ([2.5, 3.5], ["josé", "bo"])
    kaldi.write_rttm(tmp_path / "out", turns, speakers)
    assert metrics.der(kaldi.read_rttm(tmp_path / "out"), (turns, speakers)) == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5", "1,5", "line 2.*comma"),
        ("1.5", "-1", "not a number from 0"),
        ("bo <NA> <NA>", "bo jo <NA>", "a space in a name"),
        ("SPEAKER call 2", "call 2", "does not start with SPEAKER"),
    ],
)
def test_a_bad_line_is_named(old, new, message, tmp_path):
    (tmp_path / "in").write_text(CLEAN.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        kaldi.read_rttm(tmp_path / "in")


def test_an_empty_result_misses_everything_and_another_recording_is_an_error(tmp_path):
    for name, text in [("true", CLEAN), ("empty", ""), ("other", CLEAN.replace("call", "talk"))]:
        (tmp_path / name).write_text(text, encoding="utf-8")
    true = kaldi.read_rttm(tmp_path / "true")
    assert metrics.der(true, kaldi.read_rttm(tmp_path / "empty")) == 1
    with pytest.raises(ValueError, match="recording 'talk', which reference lacks"):
        metrics.der(true, kaldi.read_rttm(tmp_path / "other"))
