"""Hash tables and connected sets, against their twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdm._core.rows.hashed import factorised, places_in
from cdm._core.rows.linkage import components

from reference import core as reference

KEYS = st.lists(st.integers(-3, 12) | st.integers(-(2**63), 2**63 - 1), max_size=60)


@given(KEYS)
def test_keys_are_numbered_as_they_appear(keys):
    found = factorised(np.array(keys, np.int64))
    assert tuple(own.tolist() for own in found) == reference.factorised(keys)


@given(KEYS, KEYS)
def test_keys_are_found_where_they_are_listed(listed, wanted):
    listed = list(set(listed))
    found = places_in(np.array(listed, np.int64), np.array(wanted, np.int64))
    assert found.tolist() == reference.places_in(listed, wanted)


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_components(links):
    found = components(20, *np.array(links, np.int64).reshape(-1, 2).T)
    assert found.tolist() == reference.components(20, links)


@pytest.mark.parametrize("node", [-1, 3])
def test_a_link_to_no_node_is_refused(node):
    with pytest.raises(ValueError, match="no node"):
        components(3, np.array([0]), np.array([node]))
