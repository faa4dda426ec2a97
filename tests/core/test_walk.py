"""Sketches, and a query's walk through the lists, against plain ones."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cdm._core.sinks.threshold import Threshold
from cdm._core.walk.batch import Batch
from cdm._core.walk.walker import N_CLUES, Rule
from cdm._engine.bilinear import Term, plain_entries, with_codes
from cdm._engine.partitions.blocks import Blocks, rotation, sketches_of
from cdm._engine.partitions.centres import Centres
from cdm._engine.partitions.lists import Lists, walked
from cdm._engine.scores import Selection
from cdm._util.progress import silent
from cdm._util.types import FLOAT32, FLOAT64

from reference import core, walk
from support.checks import assert_top_k
from support.machine import machines, seeds

depths = st.sampled_from([3, 8, 17, 32, 40, 70])
few = settings(max_examples=settings.default.max_examples // 4)
# So wide a margin that no sketch turns an entry away.
EVERY_ENTRY = 50


def term_of(rng, m, depth, dtype=FLOAT32, n_groups=1):
    weights, groups = rng.uniform(0.5, 2, (n_groups, depth)), rng.integers(n_groups, size=m)
    vectors, groups = rng.normal(1, 0.5, (m, depth)), groups.astype("i4") if n_groups > 1 else None
    entries = with_codes(plain_entries(vectors, rng.normal(size=m), dtype), weights, groups)
    queries, biases = rng.normal(size=(3, depth)).astype(dtype), rng.normal(size=(3, n_groups))
    return Term(queries, np.ones(3), biases, entries, None, weights, groups)


def scores_of(term):
    groups = np.zeros(len(term.entries), int) if term.groups is None else term.groups
    entries, biases = term.entries["vector"], term.entries["bias"]
    return np.array(
        core.bilinear(term.queries, entries, term.row_bias, biases, term.weights, groups)
    )


def listed(term, count, n_lists):
    """The first entries, as sketches and as blocks."""
    rows, flips = np.arange(count), rotation(term.depth)
    centres = Centres.learnt(term, rows, n_lists, silent)
    lists = (rows**2 // 7 % len(centres)).astype("i4")
    sketches = sketches_of(term, rows, lists, centres, flips, silent)
    return centres, sketches, Blocks.of(sketches, len(centres), flips)


def to_the_end(term, lists, ks, deviations, threads, **options):
    dtype, rule = term.queries.dtype, Rule(np.array(ks), np.zeros((len(ks), N_CLUES)), deviations)
    codes = term.entries["codes"], term.entries["step"]
    batch = Batch(term.form(dtype), *codes, lists.compiled(term), rule, dtype, threads, **options)
    return walked(batch, silent)


@few
@given(machines, seeds, depths)
def test_sketches_and_the_entries_that_they_let_through(machine, seed, depth):
    rng, m, none = np.random.default_rng(seed), 70, np.empty(0, np.int64)
    term = term_of(rng, m + 1, depth)
    # Every true score is high, so that a match is whatever its sketch lets through. The last entry
    # is in no list, and sets the floor at once.
    high = replace(term, entries=term.entries.extended(bias=np.full(m + 1, 1e3)))
    with machine.running():
        centres, sketches, blocks = listed(term, m, 2)
        sink = Threshold((3, m + 1), FLOAT32, machine.threads, 1, 0.0, 10**6)
        lists = Lists.of(centres, blocks, m, none, np.arange(m + 1))
        to_the_end(high, lists, [1], 0, machine.threads, sink=sink)
    passed = np.zeros((3, m + 1), bool)
    passed[sink.result()[:2]] = True

    queries = [walk.turned(query, blocks.flips) for query in term.queries]
    for j, offset in enumerate(centres.offsets(term, np.arange(m))):
        centre = centres.vectors[sketches["list"][j]]
        both = walk.turned(offset, blocks.flips), walk.turned(centre, blocks.flips)
        signs = 2.0 * np.unpackbits(sketches["signs"][j], bitorder="little") - 1
        assert (signs * walk.across(*both) > -1e-5).all()
        scale, lean = (np.array([sketches["factors"][j] >> 16, sketches["factors"][j]]) << 16).view(
            "f4"
        )
        np.testing.assert_allclose([scale, lean], walk.factors(*both, signs), 5e-3, 1e-4)
        for i, query in enumerate(term.queries):
            product, gap = walk.tabled_product(queries[i], signs)
            estimate = query @ (centres.origin + (1 + lean) * centre) + scale * product
            estimate += term.row_bias[i, 0] + term.entries["bias"][j]
            assert passed[i, j] == (estimate > 0) or abs(estimate) < 1e-2 + scale * gap


@few
@given(machines, seeds, depths, st.sampled_from([FLOAT32, FLOAT64]), st.integers(1, 3))
def test_a_walk_to_the_end_finds_the_best(machine, seed, depth, dtype, n_groups):
    rng, m = np.random.default_rng(seed), 150
    term, k = term_of(rng, m, depth, dtype, n_groups), int(rng.choice([1, 4, 30]))
    rows, outdated = rng.permutation(m)[:100], np.arange(0, 120, 9)
    own = rng.integers(100, size=3)
    with machine.running():
        centres, _, blocks = listed(term, 120, int(rng.integers(1, 40)))
        lists = Lists.of(centres, blocks, 120, outdated, rows)
        some = replace(term, selection=Selection(rows))
        found = to_the_end(some, lists, [k], EVERY_ENTRY, machine.threads, own=own)
    exact = scores_of(term)[:, rows]
    exact[np.arange(3), own] = -np.inf
    assert_top_k(found.scores, found.columns, exact)


@few
@given(machines, seeds)
def test_the_clues_after_each_round(machine, seed):
    m, ks, none = 60, [1, 14], np.empty(0, np.int64)
    term = term_of(np.random.default_rng(seed), m, 16, FLOAT64)
    with machine.running():
        centres, sketches, blocks = listed(term, m, 10)
        lists = Lists.of(centres, blocks, m, none, np.arange(m))
        found = to_the_end(term, lists, ks, EVERY_ENTRY, machine.threads, traced=True)
    for i, (query, scores) in enumerate(zip(term.queries, scores_of(term), strict=True)):
        promises = (centres.origin + centres.vectors) @ query + centres.biases + term.row_bias[i]
        if np.diff(np.sort(promises)).min() < 1e-3:  # The query is rounded to 16 bits.
            continue
        if np.linalg.norm(query) < centres.least_length:
            assert np.isnan(found.clues[i]).all()
            continue
        for turn, n_visited in enumerate([2, 3, 4, 5]):
            for place, k in enumerate(ks):
                seen = n_visited, k, np.hypot(np.linalg.norm(query), centres.bias_length)
                exact = walk.clues(scores, sketches["list"].tolist(), promises, *seen)
                np.testing.assert_allclose(found.clues[i, turn, place], exact or np.nan, 0, 1e-3)
