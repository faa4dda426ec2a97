"""A gallery driven through random changes, beside a dictionary of raw rows."""

import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import cdm

from reference import gaussian as reference
from support.checks import assert_precise, assert_top_k
from support.data import random_model

MODEL = random_model(np.random.default_rng(0), 2)
QUERIES = MODEL[0] + np.array([[0.0, 1], [-2, 0.5]])


class GalleryMachine(RuleBasedStateMachine):
    @initialize(dtype=st.sampled_from(["f4", "f8"]), named=st.booleans())
    def start(self, dtype, named):
        self.folder, self.saves = Path(tempfile.mkdtemp()), 0
        self.rng, self.named, self.issued, self.rows = np.random.default_rng(0), named, 0, {}
        self.gallery = cdm.Gallery(cdm.GaussianCDM.from_params(*MODEL), np.empty((0, 2), dtype))

    @rule(labels=st.lists(st.sampled_from(["a", "bb", "ccc", "d", 1, 2]), max_size=4))
    def add(self, labels):
        rows = MODEL[0] + self.rng.normal(size=(len(labels), 2)) * self.rng.choice([2, 2, 2, 200])
        self.gallery.add(rows, labels if self.named else None)
        if not self.named:
            labels = range(self.issued, self.issued + len(rows))
            self.issued += len(rows)
        for label, row in zip(labels, rows, strict=True):
            self.rows.setdefault(label, []).append(row)

    @precondition(lambda self: self.rows)
    @rule(data=st.data())
    def remove(self, data):
        label = data.draw(st.sampled_from(list(self.rows)))
        self.gallery.remove([label])
        del self.rows[label]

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
        exact = [[reference.set_score([x], s, *MODEL) for s in self.rows.values()] for x in QUERIES]
        assert_precise(self.gallery.similarity(QUERIES), exact)
        if self.rows:
            found = self.gallery.search(QUERIES, k=min(2, len(self.rows)))
            assert_top_k(found.similarity, found.index, exact)

    def teardown(self):
        if hasattr(self, "folder"):
            del self.gallery
            shutil.rmtree(self.folder)


GalleryMachine.TestCase.settings = settings(stateful_step_count=15)
TestGallery = GalleryMachine.TestCase
