"""The examples run, and show what they claim to."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a script in an empty folder, and return the percentages that it printed."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def percentages(name):
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [float(number) for number in re.findall(r"([\d.]+)%", capsys.readouterr().out)]

    yield percentages
    plt.close("all")


def test_the_quick_start_beats_cosine(run, tmp_path):
    ours, cosine = run("quickstart.py")
    assert ours < 0.8 * cosine
    assert (tmp_path / "quickstart.png").stat().st_size


def test_intents_are_routed_and_strangers_rejected(run):
    _, correct, _, _, rejected = run("route_intents.py")
    assert correct > 90
    assert rejected > 90


def test_faiss_finds_the_same_neighbours(run):
    pytest.importorskip("faiss")
    flat, approximate = run("faiss_index.py")
    assert flat == 100
    assert approximate > 80


def test_kaldi_files_become_scores_and_a_plot(run, tmp_path):
    (equal_error_rate,) = run("kaldi_trials.py")
    assert 0 < equal_error_rate < 5
    assert len((tmp_path / "scores.txt").read_text().splitlines()) == 1180 * 19
    assert (tmp_path / "det.png").stat().st_size
