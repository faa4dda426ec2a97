from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cdm import kaldi
from cdm.kaldi import _scores, _words

ENROL, TEST = ["ann", "bob"], ["x", "y", "z"]
PAIRS = np.array([[1, 2], [0, 0], [1, 0]])
TRIALS = kaldi.Trials(tuple(ENROL), tuple(TEST), PAIRS, np.array([True, False, True]))


@pytest.mark.parametrize(
    "text",
    [
        b"bob z target\nann x nontarget\nbob x target\n",
        b"bob z Target\nann x NONTARGET\nbob x 1\n",
        b"1 bob z\n0 ann x\n1 bob x\n",
        b"1.0 bob z\n0.0 ann x\n1.0 bob x\n",
        b"label enrol test\n1 bob z\n0 ann x\n1 bob x\n",
        b"modelid segmentid side targettype\nbob z a target\nann x a nontarget\nbob x a target\n",
        "bob\xa0 z 1\n\ufeffann x\u200b 0\nbob x 1\xa0\n\x1a".encode(),
        b"bob.wav z.flac 1\nann x 0\nbob.wav x 1\n",
        b"TGT bob z\nimp ann x\nTrue bob x\n",
    ],
)
def test_labelled_trials_however_saved(resaved, text):
    trials = kaldi.read_trials(resaved(text), ENROL, TEST)
    assert_array_equal(trials.pairs, PAIRS.astype(np.int64), strict=True)
    assert_array_equal(trials.same, TRIALS.same, strict=True)


@given(
    keys=st.lists(
        st.builds(str.__mul__, st.text("abé", min_size=1), st.sampled_from([1, 1, 8, 300])),
        min_size=1,
        unique=True,
    ),
    picks=st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=60),
    block_bytes=st.sampled_from([1, 50, 10_000]),
)
def test_blocks_change_nothing(file_of, keys, picks, block_bytes):
    pairs = np.array(picks) % len(keys)
    path = file_of("".join(f"{keys[a]} {keys[b]}\n" for a, b in pairs).encode())
    with (
        patch.object(_words, "BLOCK_BYTES", block_bytes),
        patch.object(_scores, "BLOCK_BYTES", block_bytes),
    ):
        trials = kaldi.read_trials(path, keys)
        kaldi.write_scores(path, trials, pairs[:, 0])
    assert_array_equal(trials.pairs, pairs)
    assert trials.same is None
    assert path.read_bytes().decode() == "".join(f"{keys[a]} {keys[b]} {a}\n" for a, b in pairs)


@pytest.mark.parametrize("keys", [["a-v-1", "b-w-2"], ["a/v/1.wav", "b/w/2.wav"]])
def test_voxceleb_paths(file_of, keys):
    assert kaldi.read_trials(file_of(b"0 b/w/2.wav a/v/1.wav"), keys).pairs.tolist() == [[1, 0]]


@pytest.mark.parametrize("text", [b"1 0 nontarget", b"nontarget 1 0", b"1 0 0\n2 0 0"])
def test_keys_that_look_like_labels(file_of, text):
    trials = kaldi.read_trials(file_of(text), np.arange(3))
    assert (trials.pairs[0].tolist(), trials.same[0]) == ([1, 0], False)


@pytest.mark.parametrize("block_bytes", [1, 1000])
def test_unknown_keys(file_of, monkeypatch, block_bytes):
    monkeypatch.setattr(_words, "BLOCK_BYTES", block_bytes)
    path = file_of(b"ann x 1\r\n\r\n\r\nann w 1\r\nbob y 0\r\neve x 1\r\n")
    with pytest.raises(ValueError, match=r"line 4: 'w' is not among the test keys.* 2 of 4"):
        kaldi.read_trials(path, ENROL, TEST)
    trials = kaldi.read_trials(path, ENROL, TEST, skip_unknown=True)
    assert trials.pairs.tolist() == [[0, 0], [1, 1]]
    assert (trials.same.tolist(), trials.skipped_lines.tolist()) == ([True, False], [4, 6])


def test_skipping_most_trials_is_warned_of_and_all_is_an_error(file_of):
    with pytest.warns(UserWarning, match="'eve' is not among the enrolment keys, such as 'ann'"):
        kaldi.read_trials(file_of(b"ann x\neve x\neve y"), ENROL, TEST, skip_unknown=True)
    with pytest.raises(ValueError, match=r"'eve' .* such as 'ann'.* 1 of 1"):
        kaldi.read_trials(file_of(b"eve x"), ENROL, TEST, skip_unknown=True)


def test_an_extension_is_added_only_where_that_is_unambiguous(file_of):
    trials = kaldi.read_trials(file_of(b"s/b s/a"), ["s/a.wav", "s/b.wav"])
    assert trials.pairs.tolist() == [[1, 0]]
    for text, keys in [(b"a a", ["a.wav", "a.flac"]), (b"a.mp3 a\na.flac a", ["a"])]:
        with pytest.raises(ValueError, match="not among"):
            kaldi.read_trials(file_of(text), keys)


def test_a_wide_space_inside_a_key_belongs_to_it(file_of):
    assert kaldi.read_utt2spk(file_of("山田\u3000太郎 s".encode())) == {"山田\u3000太郎": "s"}


def test_keys_may_be_called_as_headings_are(file_of):
    assert len(kaldi.read_trials(file_of(b"enrol test"), ["enrol", "test"])) == 1


@pytest.mark.parametrize(
    ("text", "columns", "same"),
    [
        (b"12 34 1 0.75", None, [True]),
        (b"1 12 34 0.75", ["label", "enrol", "test", "score"], [True]),
        (b"12 34 0.75 target 0.7 0.1 0.2 0.3", None, [True]),
        (b"0.75 12 34", None, None),
        (b'"12" "34" 0.75', None, None),
        (b"12 34 0.75", None, None),
        (b"modelid segmentid side LLR\n12 34 a 0.75", None, None),
        (b"p q r s\n34 0.1 0.75 12", ["test", None, "score", "enrol"], None),
    ],
)
def test_other_tools_scores(resaved, text, columns, same):
    read = kaldi.read_scores(resaved(text), columns=columns)
    assert (read.enrol_keys, read.test_keys, read.scores.tolist()) == (("12",), ("34",), [0.75])
    assert same == (None if read.same is None else read.same.tolist())


def test_the_columns_of_trials_can_be_named(file_of):
    path = file_of(b"clip who sex truth\nz bob m 1\n")
    trials = kaldi.read_trials(path, ENROL, TEST, columns=["test", "enrol", None, "label"])
    assert (trials.pairs.tolist(), trials.same.tolist()) == ([[1, 2]], [True])
    with pytest.raises(ValueError, match="columns must list the role"):
        kaldi.read_trials(path, ENROL, TEST, columns=["test", "who", None, "label"])


def read_trials(path):
    return kaldi.read_trials(path, ENROL, TEST)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_trials, b" \n", "is empty"),
        (read_trials, b"x ann\ny bob", "swap enrol_keys and test_keys"),
        (kaldi.read_utt2spk, b'"u" "s"', "no quotation marks"),
        (kaldi.read_spk2utt, b"# speakers\ns u", "or comments"),
        (read_trials, b"ann,x,1", "line 1.*separated by spaces or tabs"),
        (read_trials, b"ann x\nann\nx ann x", "line 2: 'ann' has 1 column.*earlier lines have 2"),
        (read_trials, b"ann x 1\nann y maybe", "line 2: 'maybe' is not a label"),
        (read_trials, b"truth a b\n1 ann x", "line 1: 'truth' is not a label.*columns="),
        (read_trials, b"ann x a 1", "not clear which column"),
        (read_trials, b"modelid segmentid", "a header and nothing else"),
        (read_trials, "ann x\njosé x".encode("cp1252"), "line 2: this is not UTF-8 text"),
        (kaldi.read_utt2spk, "u josé".encode("cp1252"), "not UTF-8 text"),
        (kaldi.read_vectors, b"jos\xe9 \0BFV \4\1\0\0\0\0\0\0\0", "key .* is not UTF-8"),
        (kaldi.read_scores, b"0.75 12 0.5", "not clear which column"),
        (kaldi.read_scores, b"1 a b", "'b' is not a number"),
        (kaldi.read_scores, b"a b 0.1 0.2 0.3", "not clear which column"),
        (read_trials, b"1 0 1\n0 1 1", "both the first and the last"),
        (read_trials, b"ann x\nann\0 x", "line 2: found binary data"),
        (read_trials, b"\xff\xfea", "UTF-16"),
        (kaldi.read_scores, b"a b 1\na c -nan", "line 2: the score '-nan'"),
        (kaldi.read_scores, b"a b 1,5", "decimal point"),
        (kaldi.read_scores, b"a b 1 yes", "'yes' is not a label"),
        (kaldi.read_scores, b"a b", "2 column"),
        (kaldi.read_utt2spk, b"u s\nu t", "utterance 'u' more than once"),
        (kaldi.read_utt2spk, b"s u v", "3 column"),
        (kaldi.read_spk2utt, b"s u\nt", "line 2: 't' has no utterances"),
        (kaldi.read_spk2utt, b"s u\ns v", "speaker 's' more than once"),
        (kaldi.read_num_utts, b"s 0", "positive whole number"),
        (kaldi.read_num_utts, b"s 1.5", "positive whole number"),
        (kaldi.read_num_utts, b"s 1\ns 1", "more than once"),
        (kaldi.read_num_utts, b"s \0B\4\1", "truncated"),
    ],
)
def test_bad_tables(file_of, read, text, message):
    with pytest.raises(ValueError, match=message):
        read(file_of(text))


def test_speaker_tables_agree_however_saved(data, resaved):
    spk2utt = kaldi.read_spk2utt(resaved((data / "spk2utt").read_bytes()))
    assert spk2utt["s01"] == ["s01-u0", "s01-u1", "s01-u2"]
    utt2spk = kaldi.read_utt2spk(resaved((data / "utt2spk").read_bytes()))
    assert utt2spk == {key: speaker for speaker, keys in spk2utt.items() for key in keys}
    counts = {speaker: len(keys) for speaker, keys in spk2utt.items()}
    assert kaldi.read_num_utts(resaved((data / "num_utts.text.ark").read_bytes())) == counts
    assert kaldi.read_num_utts(data / "num_utts.ark") == counts


def test_scores_are_written_as_kaldi_writes_them(data, resaved, tmp_path):
    read = kaldi.read_scores(resaved((data / "scores").read_bytes()))
    trials = kaldi.Trials(read.enrol_keys, read.test_keys, read.pairs)
    kaldi.write_scores(tmp_path / "scores", trials, read.scores)
    assert (tmp_path / "scores").read_bytes() == (data / "scores").read_bytes()


def assert_printed_like_printf(path, values):
    trials = kaldi.Trials(("a",), ("b",), np.zeros((len(values), 2), int))
    kaldi.write_scores(path, trials, values)
    assert path.read_text().split()[2::3] == [f"{value:.7g}" for value in values]


@given(st.lists(st.floats(allow_nan=False) | st.floats(-100, 100, width=32), min_size=1))
def test_any_score_is_printed_like_printf(file_of, values):
    assert_printed_like_printf(file_of(b""), values)


def test_every_magnitude_and_rounding_edge(file_of):
    rng = np.random.default_rng(0)
    rounded = [rng.uniform(1, 10, 50).round(decimals) for decimals in range(10)]
    mantissas = np.r_[1, 1 - 1e-16, 9.9999994, 9.9999995, 9.9999996, 1.000001, *rounded]
    values = np.outer(mantissas, 10.0 ** np.arange(-7, 9)).ravel()
    assert_printed_like_printf(file_of(b""), [*values, *-values, 0.0, -0.0, -1.234567e-300])


def test_scores_are_matched_to_trials_by_key(file_of):
    path = file_of(b"ann x -2 0\neve x 9 0\neve y 8 0\nbob x inf 1\nbob z 1 0\nann x -2 0\n")
    result = kaldi.read_scores(path, TRIALS)
    assert (result.scores.tolist(), result.same.tolist()) == ([1, -2, np.inf], [True, False, True])
    assert kaldi.read_scores(path, replace(TRIALS, same=None)).same.tolist() == [False, False, True]
    with pytest.raises(ValueError, match="no score for 2 of 3 trials, the first being 'bob z'"):
        kaldi.read_scores(file_of(b"ann x 1"), TRIALS)
    with pytest.raises(ValueError, match="different scores for 'ann x'"):
        kaldi.read_scores(file_of(b"ann x 1\nann x 2"), TRIALS)


@pytest.mark.parametrize(
    ("trials", "scores", "error", "message"),
    [
        (TRIALS, [1, 2], ValueError, "for 3 trials"),
        (TRIALS, [1, np.nan, 2], ValueError, r"scores\[1\] is NaN"),
        (TRIALS, ["1", "2", "3"], TypeError, "real numbers"),
        (PAIRS, [1, 2, 3], TypeError, "what read_trials returns"),
        (replace(TRIALS, pairs=-PAIRS), [1, 2, 3], ValueError, "position of a key"),
        (replace(TRIALS, pairs=PAIRS + 1), [1, 2, 3], ValueError, "position of a key"),
        (replace(TRIALS, pairs=PAIRS.T), [1, 2], ValueError, "integers of shape"),
    ],
)
def test_bad_scores_leave_the_file(file_of, trials, scores, error, message):
    path = file_of(b"earlier")
    with pytest.raises(error, match=message):
        kaldi.write_scores(path, trials, scores)
    assert path.read_bytes() == b"earlier"


@pytest.mark.parametrize("read", [kaldi.read_utt2spk, kaldi.read_spk2utt])
def test_lines_that_a_spreadsheet_quoted_whole_are_refused(read, tmp_path):
    (tmp_path / "table").write_text('"a b"\n"c d"\n')
    with pytest.raises(ValueError, match="quotation marks"):
        read(tmp_path / "table")


SIDES = "modelid segmentid side targettype\nann call a target\nann call B nontarget\nann solo b 0\n"


@pytest.mark.parametrize(
    "keys", ["call_b solo call_a", "call-B solo-B call-A", "call:b solo call:a"]
)
def test_the_sides_of_a_call_are_different_trials(keys, tmp_path):
    (tmp_path / "key").write_text(SIDES)
    trials = kaldi.read_trials(tmp_path / "key", ["ann"], keys.split())
    assert trials.pairs.tolist() == [[0, 2], [0, 0], [0, 1]]
    scores = "modelid segmentid side LLR\nann solo b 3.5\nann call b 2.5\nann call a 1.5\n"
    (tmp_path / "scores").write_text(scores)
    assert kaldi.read_scores(tmp_path / "scores", trials).scores.tolist() == [1.5, 2.5, 3.5]
    assert kaldi.read_scores(tmp_path / "scores").test_keys == ("solo_b", "call_b", "call_a")


def test_one_vector_cannot_stand_for_both_sides(tmp_path):
    (tmp_path / "key").write_text(SIDES)
    with pytest.raises(ValueError, match="'call_a' is not among the test keys"):
        kaldi.read_trials(tmp_path / "key", ["ann"], ["call", "solo"])
