"""A damaged file gives a result or an error of ours that names it, in bounded memory."""

import io
import tracemalloc
from contextlib import chdir
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdm import kaldi
from cdm.kaldi import read_transform
from cdm.kaldi._plda import read_plda_arrays
from cdm.kaldi._pyannote import read_pyannote_arrays


def npz(save):
    file = io.BytesIO()
    save(
        file,
        mu=np.ones(2),
        tr=np.eye(2),
        psi=np.ones(2),
        mean1=np.ones(2),
        lda=np.eye(2),
        mean2=np.ones(2),
    )
    return file.getvalue()


SPEAKERS = ["s00", "s01", "s02"]
KEYS = [f"s{speaker:02}-u{utterance}" for speaker in range(5) for utterance in range(4)]
# Each reader, with files of Kaldi's or contents to damage.
READERS = {
    "ark": (kaldi.read_vectors, ["vectors.ark", "vectors.text.ark"]),
    "scp": (kaldi.read_vectors, ["vectors.scp", "vectors.text.scp"]),
    "plda": (read_plda_arrays, ["plda", "plda.text"]),
    "npz": (read_pyannote_arrays, [npz(np.savez), npz(np.savez_compressed)]),
    "xvec": (partial(kaldi.read_xvec_transform, convention="vbx"), [npz(np.savez)]),
    "mean": (read_transform, ["mean.vec", "mean.text.vec"]),
    "matrix": (lambda path: read_transform(matrix=path), ["transform.mat", "transform.text.mat"]),
    "utt2spk": (kaldi.read_utt2spk, ["utt2spk"]),
    "spk2utt": (kaldi.read_spk2utt, ["spk2utt"]),
    "num_utts": (kaldi.read_num_utts, ["num_utts.ark", "num_utts.text.ark"]),
    "trials": (lambda path: kaldi.read_trials(path, SPEAKERS, KEYS), ["trials", b"1 s00 s00-u0\n"]),
    "segments": (kaldi.read_segments, [b"a call 0 1.5\nb call 0.75 2.25\n"]),
    "scores": (kaldi.read_scores, ["scores", b"a b 1.5 target\n", b"model test llr\na b 1\n"]),
}
TOKENS = b"[ ] \0 \0B FM DV \xff\xff\xff\x7f \1\0\x80\x7f nan 1e999 1e308 - : | \xff\xfe \x1a 99"
INSERTS = st.binary(max_size=4) | st.sampled_from([b"", b" ", b"\n", b"\r", b"\f", *TOKENS.split()])


@pytest.mark.parametrize("kind", READERS)
@given(choices=st.data())
def test_only_clean_errors(data, file_of, kind, choices):
    read, samples = READERS[kind]
    sample = choices.draw(st.sampled_from(samples))
    content = bytearray((data / sample).read_bytes() if isinstance(sample, str) else sample)
    for insert in choices.draw(st.lists(INSERTS, min_size=1, max_size=4)):
        start = choices.draw(st.integers(0, 16) | st.integers(0, len(content)))
        removed = choices.draw(st.sampled_from([len(insert), 0, 1, len(content)]))
        content[start : start + removed] = insert
    path = file_of(content)

    message = None
    tracemalloc.start()
    try:
        with chdir(data):
            read(path)
    except ValueError as error:
        message = str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert message is None or message.startswith(str(path))
    assert peak < 2e6
