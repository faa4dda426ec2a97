"""The rarity of grams, counted by class. Without labels, `RecordCDM` guesses the classes."""

import numpy as np
import scipy

from cdm._calibration.listed import calibration_like
from cdm._engine.sparse import narrowed_columns
from cdm._graph.knowledge import Knowledge
from cdm._measures.cosine.survey import MOST_ROWS, survey
from cdm._measures.cosine.text import GramScorer, gram_counts
from cdm._measures.records.encoding import RecordRows
from cdm._measures.records.fitting import fit_records
from cdm._measures.records.rarity import LEAST_CLASSES
from cdm._tables.reading import read_records
from cdm._util.columns import Columns
from cdm._util.progress import Advance, silent
from cdm._util.types import FLOAT64, Array, Indices


def text_cosine(
    rows: Array, codes: Indices | None, columns: Columns, calibrate: bool, advance: Advance
) -> GramScorer:
    """It is calibrated here only if there are no labels."""
    if len(rows) > MOST_ROWS:
        chosen = np.random.default_rng(0).choice(len(rows), MOST_ROWS, replace=False)
        rows, codes = rows[chosen], None if codes is None else codes[chosen]
    if codes is not None:
        return _counted(rows, codes, columns)
    records = RecordRows.of(read_records(rows, "X"), "X")
    nothing = Knowledge(*np.full((2, len(rows)), -1))
    fit = fit_records(records, {"0": "text"}, nothing, Columns(columns.owner, 1), 0, advance)
    scorer = _counted(rows, fit.private_classes, columns)
    if not calibrate:
        return scorer
    pairs = survey(scorer, rows)
    # Rows against themselves show the top of the scale, also where there are no duplicates.
    itself = pairs.rows[rows[pairs.rows] != ""][:50, None].repeat(2, axis=1)
    items = fit.scorer.encode(records, FLOAT64)
    listed = np.vstack([pairs.rows[pairs.pairs], itself])
    ratios = fit.scorer.scores(items, items, FLOAT64).at(listed, silent)
    return scorer.calibrated(calibration_like(np.r_[pairs.scores, np.ones(len(itself))], ratios))


def _counted(rows: Array, classes: Indices, columns: Columns) -> GramScorer:
    used, counts = narrowed_columns(gram_counts(rows.tolist()))
    classes = np.unique(classes, return_inverse=True)[1]
    members = scipy.sparse.csr_array((np.ones(len(rows)), (classes, np.arange(len(rows)))))
    having = np.bincount((members @ counts).indices, minlength=len(used))
    common = having >= LEAST_CLASSES
    # A rare gram is taken to be in half as many classes as a common one at least is.
    world = members.shape[0] + LEAST_CLASSES
    weights = np.log(world / having[common]) / np.log(2 * world / LEAST_CLASSES)
    return GramScorer(used[common].astype(np.int32), weights.astype(np.float32), columns=columns)
