"""The core as a guest in a process: threads, fork, Ctrl-C and the choice of instruction set."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from glob import glob

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import cdm
from cdm._core import isa
from cdm._engine import threads

from support.machine import needs_openmp

SET_UP = """
import numpy as np, cdm
measure = cdm.GaussianCDM.from_params(np.zeros(16), np.eye(16), np.eye(16))
X = np.random.default_rng(0).normal(size=(3000, 16))
"""


def run(code, **environment):
    return subprocess.run(
        [sys.executable, "-W", "ignore", "-c", SET_UP + textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )


@pytest.fixture(params=["as built", "LLVM's under libgomp's name"])
def runtime(request, tmp_path):
    """The environment for an OpenMP runtime. LIBOMP may name the file of LLVM's."""
    if request.param == "as built":
        return {}
    if not (found := glob(os.environ.get("LIBOMP", "/usr/lib/*/libomp.so.5"))):
        pytest.skip("LLVM's OpenMP runtime is not installed")
    (tmp_path / "libgomp.so.1").symlink_to(found[0])
    return {"LD_LIBRARY_PATH": str(tmp_path)}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_can_fit_a_mixture():
    code = """
    import os, signal
    y = np.arange(3000) // 3
    def fit():
        return cdm.MixtureCDM(2, calibrate=False).fit(X[:, :3] + X[y, 3:6], y).similarity(X[:3, :3])
    expected = fit()
    if os.fork() == 0:
        signal.alarm(100)
        os._exit(int(not np.allclose(fit(), expected)))
    print(os.wait()[1])
    """
    assert run(code, OMP_NUM_THREADS="2").stdout.split() == ["0"]


@needs_openmp
@pytest.mark.skipif(sys.platform != "linux", reason="no affinity")
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
@pytest.mark.parametrize("first", ["sklearn.cluster", "cdm._core"])
def test_binding_threads_keeps_them_all(binding, first):
    code = f"import {first}; from cdm._engine.threads import thread_limit; print(thread_limit())"
    plain = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    found = subprocess.check_output([sys.executable, "-c", code], env=plain | binding)
    assert int(found) == joblib.cpu_count()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_can_search(runtime):
    code = """
    import os, signal
    gallery = cdm.Gallery(measure, X)
    expected = gallery.search(X).index
    if os.fork() == 0:
        signal.alarm(100)
        os._exit(int(not np.array_equal(gallery.search(X).index, expected)))
    print(os.wait()[1], np.array_equal(gallery.search(X).index, expected))
    """
    assert run(code, OMP_NUM_THREADS="2", **runtime).stdout.split() == ["0", "True"]


@pytest.mark.skipif(os.name != "posix", reason="no SIGINT to send")
def test_ctrl_c_stops_a_call_that_would_take_hours():
    code = """
    import os, signal, threading
    from cdm._core.forms.bilinear import Bilinear
    from cdm._engine import sinks
    from cdm._engine.scores import Compiled
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rows = np.ones((3_000_000, 1))
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        sinks.softmax(Compiled(Bilinear(rows, rows), rows.dtype))
    except KeyboardInterrupt:
        print("stopped", measure.similarity(X[:2]).shape)
    """
    assert run(code, OMP_NUM_THREADS="2").stdout == "stopped (2, 2)\n"


def test_the_environment_chooses_the_instruction_set_and_threads():
    shown = run("cdm.show_config()", CDM_ISA="baseline", OMP_NUM_THREADS="3").stdout
    assert "instruction set  baseline" in shown
    assert f"threads          {3 if isa.openmp_version() else 1}" in shown


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match=r"CDM_ISA='mmx'.*baseline"):
        isa.use("mmx")


@needs_openmp
def test_threads_follow_threadpoolctl_affinity_and_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for limit, affinity, quota in [(2, 8, 8), (8, 2, 8), (8, 8, 2)]:
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, n=affinity: range(n), raising=False)
        monkeypatch.setattr(threads, "_allowed_cpus", lambda n=quota: n)
        with threadpool_limits(limit, "openmp"):
            assert threads.thread_limit() == 2


def test_eight_threads_share_a_gallery():
    measure = cdm.GaussianCDM.from_params(np.zeros(8), np.eye(8), np.eye(8))
    X = np.random.default_rng(0).normal(size=(4000, 8))
    gallery = cdm.Gallery(measure, X, np.arange(4000) % 1500)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda part: gallery.search(part).index, np.split(X[:1600], 32)))
    assert np.array_equal(np.concatenate(found), gallery.search(X[:1600]).index)
