"""CompressionCDM against code lengths taken one by one."""

import bz2
import math
import threading
import zlib
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils import estimator_checks

import cdm

from reference import families as reference
from support.checks import assert_precise
from support.families import markov
from support.machine import Machine, machines, needs_openmp

texts = st.lists(st.text(max_size=30) | st.binary(max_size=30), min_size=6, max_size=6)


@pytest.mark.parametrize(
    ("name", "compress"), [("zlib", partial(zlib.compress, level=9)), ("bz2", bz2.compress)]
)
@settings(max_examples=settings.default.max_examples // 2)
@given(X=texts, machine=machines)
def test_rows_and_sets_match_the_reference(name, compress, X, machine):
    measure, evidence = cdm.CompressionCDM(name), partial(reference.compression, compress=compress)
    sets = [X[:1], X[1:3], X[3:]]
    with machine.running():
        gallery = cdm.Gallery(measure, X, [0, 1, 1, 2, 2, 2])
        of_rows, of_sets = measure.similarity(X[:3], X), gallery.similarity(gallery)
    assert_precise(of_rows, [[reference.log_ratio(evidence, [a], [b]) for b in X] for a in X[:3]])
    assert_precise(of_sets, [[reference.log_ratio(evidence, A, B) for B in sets] for A in sets])
    assert measure.log_evidence(X) == pytest.approx(evidence(X))
    assert measure.log_ratio(X[:2]) == pytest.approx(of_rows[0, 1], abs=1e-9)


def test_an_ideal_adaptive_code_gives_the_multinomial_measure():
    def adaptive_bits(data):
        seen, length = Counter(), 0.0
        for position, letter in enumerate(data):
            length -= math.log2((seen[letter] + 0.5) / (position + 4))
            seen[letter] += 1
        return length

    X, _ = markov(3, 2, 20)
    letter_counts = [[text.count(letter) for letter in "abcdefgh"] for text in X]
    exact = cdm.MultinomialCDM.from_params([0.5] * 8).similarity(letter_counts)
    assert_precise(cdm.CompressionCDM(adaptive_bits).similarity(X), exact)


@pytest.mark.parametrize("name", ["zlib", "bz2", "lzma"])
def test_markov_sources_are_told_apart(name):
    report = cdm.evaluate(cdm.CompressionCDM(name), *markov(5, 4, 1000))
    assert report.nn_error == 0
    assert report.eer < 0.05


@needs_openmp
def test_each_item_is_compressed_once_and_pairs_run_on_threads():
    X, calls, threads = markov(4, 4)[0], Counter(), set()
    together, lock = threading.Barrier(2, timeout=20), threading.Lock()

    def counting(data):
        with lock:
            calls[data] += 1
            first_pair = len(data) > len(X[0]) and threading.get_ident() not in threads
            if first_pair:
                threads.add(threading.get_ident())
        if first_pair:
            together.wait()
        return zlib.compress(data)

    with Machine("baseline", 2).running():
        cdm.CompressionCDM(counting).similarity(X[:8], X[8:])
    assert [calls[text.encode()] for text in X] == [1] * 16
    assert len(threads) == 2


def test_an_error_on_a_thread_reaches_the_caller():
    def failing(data):
        if len(data) > 80:
            raise OSError("no room")
        return data

    with Machine("baseline", 2).running(), pytest.raises(OSError, match="no room"):
        cdm.CompressionCDM(failing).similarity(markov(4, 4)[0])


def test_every_container_of_text_gives_the_same_scores():
    X, measure = ["déjà vu, déjà vu", "", "vu déjà"], cdm.CompressionCDM()
    encoded = [bytearray(text.encode()) for text in X]
    for rows in (tuple(X), np.array(X), pd.Series(X, [2, 0, 1]), pl.Series(X), encoded):
        assert np.array_equal(measure.similarity(rows), measure.similarity(X))


@pytest.mark.parametrize(
    ("compressor", "X", "message"),
    [
        ("zlib", "one text", r"\[X\]"),
        ("zlib", ["a", None], "NoneType at row 1"),
        ("zlib", pd.DataFrame({"text": ["a"]}), "one column"),
        ("zlib", 3, "list of str"),
        ("zip", ["a"], "compressor must be"),
        (lambda data: "short", ["a"], "compressor must return"),
        (lambda data: np.nan, ["a"], "must be finite"),
    ],
)
def test_bad_input_is_named(compressor, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cdm.CompressionCDM(compressor).similarity(X)


def test_an_item_beyond_the_window_warns_and_lzma_sees_it_all():
    noise = np.random.default_rng(0).bytes(40_000)
    with pytest.warns(UserWarning, match="lzma"):
        short_sighted = cdm.CompressionCDM().similarity([noise])
    assert short_sighted < 1000 < 200_000 < cdm.CompressionCDM("lzma").similarity([noise])


# scikit-learn's other checks pass numbers, which this measure does not take.
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_get_params_invariance",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_scikit_learn(check):
    getattr(estimator_checks, check)("CompressionCDM", cdm.CompressionCDM())
