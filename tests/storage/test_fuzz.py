"""Any change to one of our files, under checksums that vouch for it, opens or is a ValueError."""

import copy
import tracemalloc
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import cdm
from cdm._storage import container

FILES = sorted(Path(__file__).parent.glob("version*/*.cdm"))
ODD = [None, True, 0, -1, 10**9, 2**70, 1.5, "", "os.system", [], {}, ["array", 99], ["float", "x"]]


@cache
def contents(path):
    cdm.load(path)  # What a file needs is imported before memory is counted.
    return container.read(path, False, True)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, list | dict):
            yield from places(child)


def damage(rng, root, arrays):
    spots = list(places(root))
    (node, key), (other, other_key) = (spots[i] for i in rng.integers(len(spots), size=2))
    match rng.integers(6 if arrays else 3):
        case 0:
            node[key] = copy.deepcopy(ODD[rng.integers(len(ODD))])
        case 1:
            node[key] = copy.deepcopy(other[other_key])
        case 2:
            del node[key]
        case change:
            array = arrays[place := rng.integers(len(arrays))]
            others = [array.ravel()[1:], array[None], array.T, np.zeros(array.shape, "i1")]
            if change == 3 or not array.size or array.dtype.kind not in "if":
                arrays[place] = others[rng.integers(len(others))]
            else:
                odd = [-1, 2**31 - 1, 0] if array.dtype.kind == "i" else [np.nan, np.inf, -1e30, 0]
                array.flat[rng.integers(array.size)] = np.array(rng.choice(odd)).astype(array.dtype)


@settings(max_examples=15 * settings.default.max_examples)
@given(st.sampled_from(FILES), st.integers(0, 2**32))
def test_only_clean_errors(tmp_path_factory, path, seed):
    rng, (version, root, arrays) = np.random.default_rng(seed), copy.deepcopy(contents(path))
    for _ in range(rng.integers(1, 3)):
        damage(rng, root, arrays)
    forged = tmp_path_factory.getbasetemp() / "forged.cdm"
    with mock.patch.object(container, "VERSION", version), mock.patch("os.fsync"):
        container.write(forged, root, arrays)
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            loaded = cdm.load(forged)
            # Numbers that make no sense may fail in any way but by reaching outside an array.
            with suppress(Exception):
                loaded.search(np.ones((2, 3), "f4"), 1, recall=0.9)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 50e6
