"""A gallery driven through random changes, beside a plain list of rows."""

import pickle
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import cdm
from cdm._gallery import edits

from reference import gaussian, modes
from support.checks import assert_precise, assert_top_k
from support.data import random_model

DEPTH = 8
MODEL = random_model(np.random.default_rng(0), DEPTH)
MEASURE = cdm.GaussianCDM.from_params(*MODEL)
QUERIES = MODEL[0] + np.random.default_rng(1).normal(size=(2, DEPTH))
names = st.sampled_from(["a", "bb", "ccc", "d", 1, 2])
has_rows = precondition(lambda self: self.rows)


def ratio(first, second):
    return gaussian.set_score(first, second, *MODEL)


class GalleryMachine(RuleBasedStateMachine):
    @initialize(
        dtype=st.sampled_from(["f4", "f8"]),
        named=st.booleans(),
        pool=st.sampled_from(["set", "modes"]),
        keeps_gaps=st.booleans(),
    )
    def start(self, dtype, named, pool, keeps_gaps):
        # So small a gallery would close its gaps at nearly every edit, as a large one does not.
        self.patch = mock.patch.object(edits, "_MOST_WASTED", np.inf if keeps_gaps else 0.25)
        self.patch.start()
        self.folder, self.saves = Path(tempfile.mkdtemp()), 0
        self.rng, self.named, self.issued, self.rows = np.random.default_rng(0), named, 0, {}
        self.pool, self.empty = pool, np.empty((0, DEPTH), dtype)
        self.gallery = cdm.Gallery(MEASURE, self.empty, pool=pool)

    @rule(labels=st.lists(names, max_size=5), by_extending=st.booleans())
    def add(self, labels, by_extending):
        rows = MODEL[0] + self.rng.normal(size=(len(labels), DEPTH)) * self.rng.choice(
            [1, 2, 2, 200]
        )
        target = cdm.Gallery(MEASURE, self.empty, pool=self.pool) if by_extending else self.gallery
        target.add(rows, labels if self.named else None)
        if by_extending:
            self.gallery.extend(target)
        if not self.named:
            labels = range(self.issued, self.issued + len(rows))
            self.issued += len(rows)
        for label, row in zip(labels, rows, strict=True):
            self.rows.setdefault(label, []).append(row)

    @has_rows
    @rule(data=st.data())
    def remove(self, data):
        label = data.draw(st.sampled_from(list(self.rows)))
        self.gallery.remove([label])
        del self.rows[label]

    @has_rows
    @rule(data=st.data())
    def merge(self, data):
        known = st.sampled_from(list(self.rows))
        labels = data.draw(st.lists(known, min_size=1, max_size=3))
        into = data.draw(names if self.named else known)
        self.gallery.merge(labels, into)
        if not self.named:
            for label in set(labels) - {into}:
                self.rows[into] += self.rows.pop(label)
            return
        earlier, self.rows = self.rows, {}
        for label, rows in earlier.items():
            self.rows.setdefault(into if label in labels else label, []).extend(rows)

    @has_rows
    @rule(data=st.data())
    def discard(self, data):
        places = [(label, i) for label, rows in self.rows.items() for i in range(len(rows))]
        chosen = data.draw(st.lists(st.sampled_from(places), min_size=1, max_size=3, unique=True))
        self.gallery.discard(
            [self.rows[label][i] for label, i in chosen], [own[0] for own in chosen]
        )
        for label, i in sorted(chosen, key=lambda place: -place[1]):
            del self.rows[label][i]
        self.rows = {label: rows for label, rows in self.rows.items() if rows}

    @rule(mmap=st.booleans())
    def save_and_load(self, mmap):
        self.saves += 1
        cdm.save(self.gallery, self.folder / str(self.saves))
        self.gallery = cdm.load(self.folder / str(self.saves), mmap=mmap)

    @rule()
    def pickle(self):
        self.gallery = pickle.loads(pickle.dumps(self.gallery))

    @invariant()
    def agrees(self):
        assert self.gallery.labels.tolist() == list(self.rows)
        assert self.gallery.index(list(self.rows)).tolist() == list(range(len(self.rows)))
        entries = [
            modes.modes(rows, ratio) if self.pool == "modes" else [rows]
            for rows in self.rows.values()
        ]
        exact = np.array([[modes.score([[x]], own, ratio) for own in entries] for x in QUERIES])
        assert_precise(self.gallery.similarity(QUERIES), exact)
        if self.rows:
            found = self.gallery.search(QUERIES, k=min(2, len(self.rows)))
            assert_top_k(found.similarity, found.index, exact)
            last = self.gallery.search(QUERIES, k=1, among=list(self.rows)[-1:])
            assert_precise(last.similarity, exact[:, -1])

    def teardown(self):
        if hasattr(self, "folder"):
            self.patch.stop()
            del self.gallery
            shutil.rmtree(self.folder)


GalleryMachine.TestCase.settings = settings(stateful_step_count=20)
TestGallery = GalleryMachine.TestCase
