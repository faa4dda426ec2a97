"""Every claim that examples/papers.py prints comes out as it says."""

import runpy
from pathlib import Path

import pytest
from pytest import approx  # noqa: PT013

SCRIPT = Path(__file__).parent.parent / "examples" / "papers.py"
CLAIMS = {
    "known_tasks": lambda canonical, euclidean: canonical < euclidean / 2,
    "no_metric": lambda *distances: distances == approx((0.26, 0.32, 1.88, 0.98)),
    "cross_validation": lambda distance, counted: distance == approx(counted),
    "one_task": lambda along, across: across < 1e-9 < 0.01 < along,
    "local_and_per_feature": lambda euclidean, *ours: max(ours) < euclidean - 2,
    "mahalanobis": lambda *shares: shares[0] < 30 < shares[1] < shares[2] <= shares[4] > 99,
    "crude_estimate": lambda em, plug_in: (em, plug_in) == approx((0.5, 1), abs=0.06),
    "mixture": lambda single, mixture: mixture < 0.9 * single,
    "typical_classes": lambda error, length, his, his_length: error < his and his_length < length,
    "compression": lambda rate: rate < 1,
    "fisher_limit": lambda ratio, limit: ratio == approx(limit, abs=1e-5),
    "unambiguous_prototypes": lambda nearest, bayes: nearest == bayes,
    "two_classes": lambda error: error < 1e-5,
    "many_classes": lambda nearest, ours, bayes: nearest > 30 and abs(ours - bayes) < 0.5,
    "rotations": lambda in_s, in_posteriors: in_s < 1e-12 < 0.01 < in_posteriors,
    "whole_batches": lambda one, two, four, eight, forty: one > two > four > 17.5 > eight > forty,
    "batch_training": lambda batched, pooled: batched < pooled / 2,
    "style_weights": lambda printed, ours, truth: printed > 0.49 and abs(ours - truth) < 0.001,
    "parity": lambda *chances: chances == (0.5, 0.25, 0.5, 0),
    "discrimination": lambda learnt, bayes: learnt < 1.03 * bayes,
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return runpy.run_path(str(SCRIPT))["main"](tmp_path_factory.mktemp("papers") / "papers.png")


def test_no_claim_goes_unchecked(results):
    assert list(results) == list(CLAIMS)


@pytest.mark.parametrize("name", CLAIMS)
def test_the_claim_holds(results, name):
    assert CLAIMS[name](*results[name].values()), results[name]
