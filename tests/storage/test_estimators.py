"""What a file keeps of an estimator, and how little opening one imports."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import sklearn
from sklearn.base import clone

import cdm

from cases import every
from support.checks import may_find_nothing
from support.data import classes
from support.toy_measures import Lopsided

X, y = classes(30, 6)
BATCH = np.arange(len(y)) % 6
CLASSIFIERS = [
    (cdm.NeighborsClassifier(cdm.GaussianCDM()), "predict_proba"),
    (cdm.NeighborsTransformer(cdm.GaussianCDM()), "transform"),
    (cdm.ReconstructionClassifier(cdm.PosteriorCDM()), "predict_proba"),
    (cdm.BatchClassifier(), "predict_proba"),
]


def reloaded(obj, folder):
    cdm.save(obj, folder / "file")
    return cdm.load(folder / "file")


@pytest.mark.parametrize(("estimator", "method"), CLASSIFIERS, ids=lambda x: type(x).__name__)
@may_find_nothing
def test_a_classifier_answers_as_before(estimator, method, tmp_path):
    batch = {"batch": BATCH} if isinstance(estimator, cdm.BatchClassifier) else {}
    assert repr(reloaded(estimator, tmp_path)) == repr(estimator)
    fitted = clone(estimator).fit(X, (y % 5).astype(str), **batch)
    loaded = reloaded(fitted, tmp_path)
    before, after = (getattr(each, method)(X[:9]) for each in (fitted, loaded))
    assert abs(before - after).max() == 0
    assert {name for name in dir(fitted) if name.endswith("_")} <= set(dir(loaded))


def test_a_classifier_of_the_users_own_measure_is_refused(tmp_path):
    with pytest.raises(TypeError, match="pickle or skops"):
        cdm.save(cdm.NeighborsClassifier(Lopsided()).fit(X, y), tmp_path / "file")


def test_requests_for_metadata_are_saved(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        measure = cdm.PairCDM().set_fit_request(batch=True).fit(X, y, batch=y // 3)
        loaded = reloaded(measure, tmp_path)
        assert loaded.get_metadata_routing().fit.requests["batch"] is True
    assert np.array_equal(loaded.similarity(X[:5]), measure.similarity(X[:5]))


def run(code, folder):
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], cwd=folder, check=True)


def test_loading_and_searching_import_no_heavy_package(tmp_path):
    for case in every(lambda case: case.saves and case.dense).args[1]:
        rows, labels = case.rows(0, 12)
        cdm.save(cdm.Gallery(case.fitted(), rows, labels), tmp_path / f"{case.name}.cdm")
        np.save(tmp_path / case.name, rows)
    code = """
        import pathlib, sys, numpy, cdm
        for path in pathlib.Path().glob("*.cdm"):
            gallery, rows = cdm.load(path, mmap=True), numpy.load(path.with_suffix(".npy"))
            gallery.search(rows, k=1)
            gallery.measure.similarity(rows)
            heavy = {"sklearn", "pandas", "matplotlib", "dask"} & set(sys.modules)
            assert not heavy, (path, heavy)
    """
    run(code, tmp_path)


def test_a_measure_opened_without_scikit_learn_is_a_whole_estimator(tmp_path):
    cdm.save(cdm.GaussianCDM(rank=2).fit(X, y), tmp_path / "measure")
    code = """
        import copy, pickle, sys, numpy, cdm
        measures = [cdm.load("measure") for _ in range(8)]
        rows = numpy.eye(4)
        scores = measures[0].p_same(rows, prior=0.1)
        gallery = cdm.Gallery(measures[0], rows)
        assert isinstance(measures[0], cdm.Measure) and "sklearn" not in sys.modules
        assert isinstance(measures[0], cdm.GaussianCDM) and type(measures[0]) is cdm.GaussianCDM
        assert repr(measures[1]) == repr(gallery.measure) == "GaussianCDM(rank=2)"
        assert measures[2].psi_.shape == (4,)
        from sklearn.base import clone
        assert clone(measures[3]).rank == 2
        measures[4].verbose = True
        assert measures[4].get_params()["verbose"]
        cdm.save(measures[5], "again")
        twins = [cdm.load("again"), pickle.loads(pickle.dumps(measures[6])), copy.copy(measures[7])]
        for measure in measures + twins:
            assert numpy.array_equal(measure.p_same(rows, prior=0.1), scores)
    """
    run(code, tmp_path)
