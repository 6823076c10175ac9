import pytest
from hypothesis import given, settings

from darknet_py.backends.reference import ReferenceBackend
from darknet_py.graph import passes
from darknet_py.graph.ops import Constant, Convolution, Input, Map, Pool
from tests.networks import random_model, relative_error
from tests.random_cfgs import random_cfgs, random_feed, random_graph


def nodes_after(layers, kind, also_wanted=()):
    model = random_model(layers)
    outputs = [*model.outputs, *(model.layers[index].output for index in also_wanted)]
    graph = passes.optimise(model.graph([model.input], model.input, outputs))
    return [node for node in graph.nodes if isinstance(node.op, kind)]


@pytest.mark.parametrize("block", ["spp_block", "csp_block", "residual_block", "shortcut", "route"])
def test_no_pass_changes_a_result(block):
    @settings(max_examples=15)
    @given(random_cfgs(block))
    def check(case):
        graph = random_graph(case)
        feed = random_feed(graph)
        (expected,) = ReferenceBackend().compile(graph).run([feed])
        for chosen in (*([each] for each in passes.PASSES), passes.PASSES):
            (results,) = ReferenceBackend().compile(passes.optimise(graph, chosen)).run([feed])
            assert max(relative_error(*pair) for pair in zip(results, expected, strict=True)) < 1e-4

    check()


def test_batch_norm_activation_and_shortcut_go_into_the_convolution():
    layers = "[conv] filters=4 [conv] filters=4 size=3 pad=1 batch_normalize=1 activation=mish [shortcut] from=-2"
    assert nodes_after(layers, Map) == []
    assert len(nodes_after(layers, Map, also_wanted=[1])) == 1
    assert all(isinstance(node.op, Input | Constant | Convolution) for node in nodes_after(layers, object))


def test_the_pools_of_spp_become_a_chain():
    layers = "[conv] [max] size=5 [route] layers=0 [max] size=9 [route] layers=0 [max] size=13 [route] layers=5,3,1,0"
    first, second, third = pools = nodes_after(layers, Pool)
    assert [pool.op.window.size for pool in pools] == [(5, 5)] * 3
    assert (second.inputs, third.inputs) == ((first,), (second,))


@pytest.mark.parametrize(("activation", "filters"), [("mish", [3, 12]), ("leaky", [3, 4, 8])])
def test_sibling_convolutions_merge_if_they_are_alike(activation, filters):
    siblings = f"[conv] filters=4 activation=mish [route] layers=0 [conv] filters=8 activation={activation}"
    convolutions = nodes_after(f"[conv] filters=3 {siblings} [route] layers=1,3", Convolution)
    assert [node.shape.channels for node in convolutions] == filters
