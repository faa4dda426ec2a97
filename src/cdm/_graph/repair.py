"""The least change to some clusters that makes the verdicts hold."""

import numpy as np
import scipy

from cdm._core.rows.agglomeration import agglomerate
from cdm._core.rows.linkage import components
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import members_of
from cdm._graph.tree import compressed, held_marks
from cdm._util.types import Doubles, Indices


def repaired(labels: Indices, graph: Graph, ties: Doubles, knowledge: Knowledge) -> Indices:
    """From clusters that keep the labels and the sources.

    The rows that were asked about are taken out, and each goes back to its own cluster or to that
    of a row that it matches, if it may. So one odd row never keeps two halves of a class apart.
    """
    if not len(knowledge.pairs):
        return labels
    units, n_rows = knowledge.units, len(labels)
    asked = np.isin(units, units[knowledge.pairs])
    keys, parts = np.unique(np.where(asked, n_rows + units, labels), return_inverse=True)
    members, inside = members_of(parts, len(keys)), labels[graph.left] == labels[graph.right]
    links = members @ graph.matrix((ties + 1e-300) * inside) @ members.T
    # What is left of two clusters stays apart.
    left_over = scipy.sparse.csr_array((keys < n_rows)[:, None].astype(np.float32))
    marks = scipy.sparse.hstack([held_marks(knowledge, parts), left_over])
    sizes = np.ones(len(keys))
    children = agglomerate(*compressed(links), sizes, *compressed(marks)[:2])[0]
    parents = len(keys) + np.arange(len(children)).repeat(2)
    clusters = components(len(keys) + len(children), children.ravel(), parents)
    return np.unique(clusters[parts], return_inverse=True)[1]
