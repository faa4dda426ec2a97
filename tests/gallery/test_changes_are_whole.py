"""A change to a gallery happens whole or not at all, under Ctrl-C and among threads."""

import copy
import itertools
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cdm

from support.checks import assert_precise
from support.data import classes

X, y = classes(200, 2)
GAUSSIAN = cdm.GaussianCDM.from_params(X.mean(axis=0), 900 * np.eye(4), np.eye(4) / 100)
COUNTS = np.random.default_rng(0).poisson(2, (400, 6))
MEASURES = {
    "pooled": (GAUSSIAN, X),
    "sparse": (cdm.MultinomialCDM(calibrate=False).fit(COUNTS, y), COUNTS),
    "best row": (cdm.PosteriorCDM().fit(X, y % 3), X),
}
CHANGES = {
    "new label": lambda gallery, rows: gallery.add(rows[[7]], ["a longer name"]),
    "known label": lambda gallery, rows: gallery.add(rows[[7]], ["b"]),
    "both": lambda gallery, rows: gallery.add(rows[7:10], ["a", "z", "c"]),
    "remove": lambda gallery, rows: gallery.remove("b"),
}
PACKAGE = os.path.dirname(cdm.__file__)


def interrupted(change, at):
    """Raise KeyboardInterrupt on one line of the gallery's own code. False if it ended sooner."""
    lines = itertools.count()
    watched = tuple(os.path.join(PACKAGE, name) for name in ("_gallery", "_index", "_engine"))

    def trace(frame, event, argument):
        if event == "line" and next(lines) == at:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.startswith(watched) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        change()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


def contents(gallery, rows):
    return gallery.labels.tolist(), gallery.similarity(rows[:2]).round(6).tolist()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", MEASURES)
def test_ctrl_c_on_any_line_leaves_the_gallery_as_before_or_as_after(name, change, tmp_path):
    measure, rows = MEASURES[name]

    def grown():
        gallery = cdm.Gallery(measure, rows[:4], list("abcd"))
        gallery.add(rows[4:5], ["e"])  # It now has spare room, which a change writes into.
        return gallery

    def continued(gallery):
        gallery.add(rows[20:22], ["y", "a"])
        return contents(gallery, rows), gallery.index(["y"]).tolist()

    changed = grown()
    CHANGES[change](changed, rows)
    outcomes = [continued(grown()), continued(changed)]
    for line in itertools.count():
        gallery = grown()
        if not interrupted(lambda: CHANGES[change](gallery, rows), line):  # noqa: B023
            break
        if line % 10 == 0:
            cdm.save(gallery, tmp_path / "gallery")
            assert continued(cdm.load(tmp_path / "gallery")) in outcomes
        assert continued(gallery) in outcomes
    assert line > 30


@pytest.fixture
def _eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.usefixtures("_eager_switching")
@pytest.mark.parametrize("shared_labels", [False, True])
def test_no_add_of_any_thread_is_lost(shared_labels):
    labels = np.arange(400) % (7 if shared_labels else 400)
    gallery = cdm.Gallery(GAUSSIAN, X[:0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: gallery.add(X[[row]], [f"n{labels[row]}"]), range(400)))
    at_once = cdm.Gallery(GAUSSIAN, X, [f"n{label}" for label in labels])
    assert len(gallery) == len(at_once)
    order = gallery.index(at_once.labels)
    assert_precise(gallery.similarity(X[:3])[:, order], at_once.similarity(X[:3]))


@pytest.mark.usefixtures("_eager_switching")
def test_a_search_sees_a_state_that_the_gallery_was_in():
    def change(gallery, step):
        if step % 2:
            gallery.remove(step // 2)
        else:  # Two entries change together, and one is new.
            gallery.add(X[[step, step + 1, step + 2]], [150, 151, 1000 + step])

    def answer(gallery):
        found = gallery.search(X[[150, 151, 199]], k=3)
        return found.label.tobytes() + found.index.tobytes() + found.similarity.tobytes()

    gallery, done = cdm.Gallery(GAUSSIAN, X[:200], np.arange(200)), threading.Event()
    alone = copy.copy(gallery)
    possible = {answer(alone)}
    for step in range(150):
        change(alone, step)
        possible.add(answer(alone))

    def search():
        seen = {answer(gallery)}
        while not done.is_set():
            seen.add(answer(gallery))
        return seen

    with ThreadPoolExecutor(3) as pool:
        searches = [pool.submit(search) for _ in range(3)]
        try:
            for step in range(150):
                change(gallery, step)
        finally:
            done.set()
    assert set.union(*(search.result() for search in searches)) <= possible
    assert answer(gallery) == answer(alone)
