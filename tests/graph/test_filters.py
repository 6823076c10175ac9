import pickle

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from darknet_py.graph.filters import Filters


@given(st.tuples(st.integers(1, 50), st.integers(1, 9), st.integers(1, 3), st.integers(1, 3)))
@example((37, 500, 3, 3))  # gathered in several steps
def test_filters_keep_their_values_and_start_on_a_cache_line(shape):
    weights = np.random.default_rng(0).random(shape, np.float32)
    filters = Filters.of(weights)
    for each in (filters, pickle.loads(pickle.dumps(filters))):
        assert np.array_equal(each.dense(), weights)
        assert np.count_nonzero(each.blocks) == np.count_nonzero(weights)
        assert each.blocks.ctypes.data % 64 == 0
