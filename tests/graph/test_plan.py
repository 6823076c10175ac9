import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from darknet_py.backends.reference import ReferenceBackend
from darknet_py.backends.reference.ops import compute
from darknet_py.graph.ops import Constant, Map
from darknet_py.graph.passes import optimise
from darknet_py.graph.plan import Plan
from tests.networks import random_model, relative_error
from tests.random_cfgs import RandomCfg, random_cfgs, random_feed, random_graph


def size(buffer):
    return buffer.pixels * buffer.channels


def run_in_one_arena(graph, feed):
    """Follow the plan with the reference ops. A step's output is spoilt first, to show any overlap with its inputs."""
    plan = Plan(graph)
    offsets, total = plan.offsets(size)
    arena, fed = np.full(total, np.nan, np.float32), dict(zip(graph.inputs, feed, strict=True))

    def memory(node):
        buffer, start = plan.views[node].buffer, plan.views[node].channel
        if buffer.given:
            whole = buffer.given.op.values if isinstance(buffer.given.op, Constant) else fed[buffer.given]
        else:
            whole = arena[offsets[buffer] :][: size(buffer)].reshape(*node.shape[:2], buffer.channels)
        return whole[:, :, start : start + node.shape.channels]

    for step in plan.steps:
        memory(step)[:] = np.nan
        with np.errstate(all="ignore"):
            memory(step)[:] = compute(step, [memory(source) for source in step.inputs])
    return [memory(output) for output in graph.outputs]


@st.composite
def tangled_routes(draw):
    sections = ["[conv] filters=64", "[conv] filters=128"]  # enough to be halved by every route
    for _ in range(draw(st.integers(1, 6))):
        sources = draw(st.lists(st.integers(0, len(sections) - 1), min_size=1, max_size=3))
        half = draw(st.sampled_from(["", "groups=2 group_id=0", "groups=2 group_id=1"]))
        sections.append(f"[route] layers={','.join(map(str, sources))} {half}")
        if draw(st.booleans()):
            sections.append("[conv] filters=64")
    return RandomCfg(" ".join(sections), (2, 1), 3, 1, draw(st.integers(0, 9)))


@settings(max_examples=200)
@given(random_cfgs("route") | random_cfgs("csp_block") | tangled_routes(), st.booleans())
def test_sharing_memory_changes_no_result(case, optimised):
    graph = optimise(random_graph(case)) if optimised else random_graph(case)
    feed = random_feed(graph)
    (expected,) = ReferenceBackend().compile(graph).run([feed])
    for got, want in zip(run_in_one_arena(graph, feed), expected, strict=True):
        assert relative_error(got, want) < 1e-4


def plan_of(layers):
    model = random_model(layers)
    return Plan(optimise(model.graph([model.input], model.input, model.outputs)))


@pytest.mark.parametrize(("sources", "copies"), [("0,1", 0), ("1,0", 0), ("0,1,0", 1)])
def test_a_route_copies_only_what_cannot_be_written_in_place(sources, copies):
    plan = plan_of(f"[conv] filters=4 [conv] filters=4 [route] layers={sources} [conv]")
    assert sum(isinstance(step.op, Map) for step in plan.steps) == copies


def test_a_chain_of_layers_needs_two_buffers():
    assert plan_of("[conv] filters=4 " * 10).offsets(size)[1] == 2 * 12 * 10 * 4
