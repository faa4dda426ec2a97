"""A saved measure of text or records holds nothing that fewer than five classes share."""

import numpy as np
import pytest

import cdm

from reference import records as reference
from support.records import people

FRAME, Y = people(300, 200)
SECRETS = np.random.default_rng(0).integers(10**8, 10**9, 300).astype(str)
FRAME["ssn"] = SECRETS[Y]
# One person has forty rows, no two alike; four people share a number, and so do eight others.
BUSY = FRAME.iloc[[0] * 40].assign(height=np.arange(40) / 100 + FRAME["height"][0])
FRAME.loc[np.isin(Y, range(10, 14)), "ssn"] = SECRETS[10]
FRAME.loc[np.isin(Y, range(20, 28)), "ssn"] = SECRETS[20]
ROWS = {name: [*FRAME[name], *BUSY[name]] for name in FRAME}
LABELS = np.r_[Y, np.zeros(40, int)]
TEXTS = [" ".join(map(str, cells)) for cells in zip(*ROWS.values(), strict=True)]


def marks_of(secret):
    word = reference.grams(secret)[0] % 2**22
    return [
        secret.encode(),
        np.uint32(reference.hashed(secret)).tobytes(),
        np.uint64(reference.cut(secret).value).tobytes(),
    ], word


@pytest.mark.parametrize("y", [None, LABELS], ids=["no labels", "labels"])
@pytest.mark.parametrize("X", [ROWS, TEXTS], ids=["table", "strings"])
def test_a_measure_of_records_gives_no_number_away(X, y, tmp_path):
    cdm.save(cdm.AutoCDM().fit(X, y), tmp_path / "measure")
    contents = (tmp_path / "measure").read_bytes()
    held = [own for own in SECRETS if any(mark in contents for mark in marks_of(own)[0])]
    assert held == [SECRETS[20]]


@pytest.mark.parametrize("y", [None, LABELS], ids=["no labels", "labels"])
def test_nor_does_the_cosine(y):
    hashes = cdm.CosineCDM().fit(TEXTS, y)._fitted_scorer().hashes
    assert [own for own in SECRETS if marks_of(own)[1] in hashes] == [SECRETS[20]]
