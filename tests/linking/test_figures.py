"""The pictures of links, and a gallery's results as frames."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import cdm

from support.records import people

plt.switch_backend("agg")
FRAME = people(100, 60)[0]
FOUND = cdm.Clustering().fit(FRAME)


def labels_of(ax):
    ax.figure.savefig(io.BytesIO(), format="png")  # A missing glyph would warn here.
    return [own.get_text() for own in ax.get_yticklabels()]


def test_the_waterfall_ends_at_the_log_odds_and_keeps_text_as_text():
    a = FRAME.iloc[0].to_dict() | {"name": r"$5 and $\frac{", "street": "東京 Москва " * 50}
    ax = cdm.plot.evidence(FOUND.measure_, a, FRAME.iloc[1])
    chance = FOUND.measure_.p_same([a], FRAME[1:2]).item()
    assert ax.patches[-1].get_width() == pytest.approx(np.log(chance / (1 - chance)))
    labels = labels_of(ax)
    assert r"$5 and $\frac{" in labels[1]
    assert "Москва" in labels[2]
    assert max(map(len, labels)) < 80
    with pytest.raises(ValueError, match="a must be one row, but has 2"):
        cdm.plot.evidence(FOUND.measure_, FRAME[:2], FRAME[:1])


def test_the_weights_put_the_most_telling_field_first():
    ax = cdm.plot.weights(FOUND.measure_)
    equal, unlike = (
        next(own for own in ax.lines if own.get_label() == n) for n in ("equal", "unlike")
    )
    assert labels_of(ax)[-1] == "town"
    assert equal.get_xdata().min() > 0 > unlike.get_xdata().max()


def test_the_links_are_counted_on_each_side_of_the_cut():
    links = cdm.link(FRAME[::2], FRAME[1::2], relation="m:m")
    for own in (FOUND.links_, links):
        texts = [text.get_text() for text in cdm.plot.links(own).get_legend().get_texts()]
        assert int(texts[1].split()[0].replace(",", "")) > 100
    assert texts[2] == f"{len(links)} distinct pairs above the cut"


def test_a_gallerys_results_as_frames():
    measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    gallery, queries = cdm.Gallery(measure, [[-4], [4]], ["ada", "bo"]), [[3], [0]]
    found = gallery.search(queries, k=2).to_frame()
    assert found[["query", "rank", "label"]][:2].to_numpy().tolist() == [
        [0, 0, "bo"],
        [0, 1, "ada"],
    ]
    assert gallery.above(queries, threshold=0).to_frame()["label"].tolist() == ["bo"]
    assert gallery.identify(queries, prior_new=0.5).to_frame()["index"].tolist() == [1, -1]
