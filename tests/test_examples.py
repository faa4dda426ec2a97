"""The examples run, and show what they claim to."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import cdm
from cdm import kaldi

from support.data import classes
from support.records import people

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a script in an empty folder, and return the percentages that it printed."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def percentages(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        if arguments:
            assert Path(name).with_suffix(".png").stat().st_size
        return [float(number) for number in re.findall(r"([\d.]+)%", capsys.readouterr().out)]

    yield percentages
    plt.close("all")


def test_the_quick_start_beats_cosine(run, tmp_path):
    ours, cosine = run("quickstart.py")
    assert ours < 0.8 * cosine
    assert (tmp_path / "quickstart.png").stat().st_size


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


def stand_in(n_classes, size, depth):
    X, y = classes(n_classes + 20, size, depth)
    X, y, strangers = X[y < n_classes], y[y < n_classes], X[y >= n_classes]
    np.savez("data.npz", X=X, y=y, train=y % 2 == 0, test=y % 2 == 1, X_out_of_scope=strangers)
    return "data.npz"


def test_duplicates_are_found(run):
    frame, entities = people()
    frame.assign(entity=entities).to_csv("table.csv", index=False)
    *_, p_new, ours, _ = run("find_duplicates.py", "table.csv")
    assert p_new < 50
    assert ours > 90


def test_two_tables_are_linked(run):
    frame, entities = people()
    shops = np.diff(entities, prepend=-1) == 0
    frame.assign(entity=entities, shop=shops).to_csv("table.csv", index=False)
    *_, by_default, one_to_one = run("link_two_tables.py", "table.csv")
    assert by_default > 95
    assert by_default > one_to_one


def test_answers_go_through_a_file_and_ids_last(run):
    frame, entities = people()
    frame.assign(entity=entities).to_csv("table.csv", index=False)
    *_, before, after, next_day = run("review_and_teach.py", "table.csv")
    assert after >= before
    assert next_day > 95


def test_photos_are_grouped(run):
    rng, y = np.random.default_rng(0), np.arange(40).repeat(np.r_[[20] * 20, [1] * 20])
    np.savez("faces.npz", X=rng.normal(size=(40, 32))[y] + 0.5 * rng.normal(size=(420, 32)), y=y)
    assert min(run("group_photos.py", "faces.npz")[-3:]) > 90


def test_intents_are_routed_and_strangers_rejected(run):
    *_, right, wrong, rejected, ours, nearest = run("route_intents.py", stand_in(60, 8, 24))
    assert min(right, rejected) > 75
    assert wrong < 5
    assert ours > nearest


def test_speakers_are_verified(run):
    *_, at_the_required_rate, _, enrolled, ours, cosine = run(
        "verify_speakers.py", stand_in(80, 5, 12)
    )
    assert at_the_required_rate <= 0.1
    assert enrolled < ours < cosine


def test_glass_is_compared(run):
    *_, missed, false, _, by_the_criterion = run("glass_evidence.py", stand_in(80, 5, 12))
    assert missed < 10
    assert false < by_the_criterion


def test_characters_are_recognised(run):
    *_, ours, cosine = run("one_shot_characters.py", stand_in(100, 5, 16))
    assert ours < cosine


def test_vectors_are_searched(run):
    np.save("rows.npy", classes(1100, 5, 16)[0])
    same, *reached = run("search_a_million.py", "rows.npy")
    assert same > 99.9
    assert (np.array(reached) >= [98.5, 94.5, 89.5]).all()


def test_a_meeting_becomes_an_rttm_file(run):
    rng, speakers = np.random.default_rng(0), np.tile([0, 1, 2, 1], 2).repeat(15)
    keys = [f"window{i}" for i in range(len(speakers))]
    kaldi.write_vectors(
        "xvectors.ark", keys, rng.normal(size=(3, 16))[speakers] + 0.3 * rng.normal(size=(120, 16))
    )
    kaldi.write_plda(
        cdm.GaussianCDM.from_params(np.zeros(16), np.eye(16) / 16, np.eye(16) / 160), "plda"
    )
    np.savez("transform.npz", mean1=np.zeros(16), lda=np.eye(16), mean2=np.zeros(16))
    Path("segments").write_text("".join(f"{key} call {i} {i + 1}\n" for i, key in enumerate(keys)))
    turns = (
        f"SPEAKER call 1 {i}.000 15.000 <NA> <NA> {speakers[i]} <NA> <NA>\n"
        for i in range(0, 120, 15)
    )
    Path("reference.rttm").write_text("".join(turns))
    assert run("who_spoke_when.py", ".", ".")[0] == 100
    assert Path("found.rttm").read_text() == Path("reference.rttm").read_text()


@pytest.mark.parametrize(
    "record", sorted(EXAMPLES.parent.glob("docs/results/*.txt")), ids=lambda path: path.stem
)
def test_the_manual_has_an_output_for_each_cell(record):
    script = (EXAMPLES / f"{record.stem}.py").read_text(encoding="utf-8")
    cells, outputs = script.split("# %%\n"), record.read_text(encoding="utf-8").split("# %%\n")
    assert [bool(re.search(r"(print|show)\(", cell)) for cell in cells] == list(map(bool, outputs))
