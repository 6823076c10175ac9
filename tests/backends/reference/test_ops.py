"""The reference ops against their definitions, one value at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darknet_py.backends.reference import ReferenceBackend
from darknet_py.graph import build, ops
from darknet_py.graph.filters import Filters
from darknet_py.graph.formula import TOTAL, C, X, Y
from darknet_py.graph.ops import Graph, Shape, Window


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


WINDOWS = st.builds(Window, pairs(1, 3), pairs(1, 3), pairs(0, 2), st.integers(1, 2))


def values(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def run(node):
    ((result,),) = ReferenceBackend().compile(Graph((), (node,))).run([[]])
    return result


def cells(source, window, y, x):
    """The taps of output pixel (y, x) that lie inside the source, each with its values."""
    for tap in np.ndindex(window.size):
        place = np.array([y, x]) * window.stride - window.padding + np.array(tap) * window.dilation
        if (place >= 0).all() and (place < source.shape[:2]).all():
            yield tap, source[tuple(place)]


@given(WINDOWS, pairs(1, 3), st.sampled_from([1, 2, 6]))
def test_convolution(window, size, groups):
    source, weights, shape = values(4, 5, 6), values(18, 6 // groups, *window.size), Shape(*size, 18)
    expected = np.ones(shape)
    for y, x in np.ndindex(size):
        for (i, j), pixel in cells(source, window, y, x):
            expected[y, x] += (weights[:, :, i, j] * pixel.reshape(groups, -1).repeat(18 // groups, 0)).sum(1)
    op = ops.Convolution(Filters.of(weights), window, groups, TOTAL + 1)
    np.testing.assert_allclose(run(build.node(op, [build.constant(source)], shape)), expected, atol=1e-5)


@given(WINDOWS, pairs(1, 3), st.sampled_from([("max", np.max, -np.inf), ("sum", np.sum, 0)]))
def test_pool(window, size, kind):
    (name, combine, blank), source, expected = kind, values(4, 5, 2), np.empty((*size, 2))
    for y, x in np.ndindex(size):
        expected[y, x] = combine([[blank] * 2, *(pixel for _, pixel in cells(source, window, y, x))], axis=0)
    got = run(build.node(ops.Pool(name, window), [build.constant(source)], Shape(*size, 2)))
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [Shape(1, 1, 1), Shape(3, 4, 5), Shape(70, 60, 33)])
def test_map_reads_at_any_coordinates(shape):
    source = build.constant(array := values(*shape))
    assert np.array_equal(run(build.compute(shape, source.at(shape.height - 1 - Y, X, C))), array[::-1])
    assert np.array_equal(run(build.compute(shape, source.at(0, X, 0))), np.broadcast_to(array[:1, :, :1], shape))
    assert np.array_equal(run(build.to_planar(source)), array.transpose(2, 0, 1))


def test_reduce_concat_and_slice():
    source = build.constant([1, 5, 2, -3, 4])
    assert run(build.reduce("max", source, [0, 3, 4, 5])).ravel().tolist() == [5, -3, 4]
    assert run(build.reduce("sum", source)).item() == 9
    assert run(build.concat([build.channels(source, 3, 2), source])).ravel().tolist() == [-3, 4, 1, 5, 2, -3, 4]


def test_results_are_the_caller_s_own():
    source = build.constant([1, 2])
    run(source)[:] = 0
    assert run(source).ravel().tolist() == [1, 2]
