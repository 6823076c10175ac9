"""Graph-to-graph optimisations, shared by the compiled back ends. Batch norm is folded earlier, in lowering."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from darknet_py.graph import build
from darknet_py.graph.filters import Filters
from darknet_py.graph.formula import C, Formula, X, Y, read, substitute
from darknet_py.graph.ops import Concat, Constant, Convolution, Graph, Map, Node, Pool, Window

Pass = Callable[[Graph], Graph]

MOST_PARTS = 64  # an epilogue this long takes no more, which bounds the time to compile it


def fuse_epilogues(graph: Graph) -> Graph:
    """Let a convolution or pool apply the scale, bias, activation and shortcut that follow it, before it stores."""

    def fuse(old: Node, new: Node) -> Node:
        if not isinstance(new.op, Map):
            return new
        for position, producer in enumerate(new.inputs):
            only_reader = graph.readers[old.inputs[position]] == [old] and old.inputs[position] not in graph.outputs
            in_place = all(part.args == (Y, X, C) for part in new.op.formula.reads if part.payload == (position,))
            fits = producer.shape == new.shape and only_reader and in_place
            if fits and isinstance(producer.op, Convolution | Pool) and len(producer.op.epilogue.parts) < MOST_PARTS:
                return _absorb(producer, producer.op, new.op.formula, new.inputs)
        return new

    return graph.rewritten(fuse)


def _absorb(producer: Node, op: Convolution | Pool, formula: Formula, sources: tuple[Node, ...]) -> Node:
    inputs = list(producer.inputs)

    def inline(part: Formula) -> Formula | None:
        if part.op != "read":
            return None
        source = sources[part.payload[0]]
        if source is producer:
            return op.epilogue
        inputs.append(source)
        return read(len(inputs) - 1, *part.args)

    epilogue = substitute(formula, inline)
    return Node(replace(op, epilogue=epilogue), tuple(inputs), producer.shape, producer.layer)


def chain_pools(graph: Graph) -> Graph:
    """SPP pools one tensor by 5, 9 and 13. Pooling by 5 three times over gives the same three results."""

    def reach(node: Node) -> int:
        """How far a centred max-pool of stride 1 looks to each side; 0 for any other node."""
        if not isinstance(node.op, Pool):
            return 0
        half = node.op.window.padding[0]
        return half if node.op == _centred_pool(half) and node.shape == node.inputs[0].shape else 0

    made: dict[tuple[Node, int], Node] = {}

    def chain(old: Node, new: Node) -> Node:
        if not reach(old):
            return new
        source = pooled = new.inputs[0]
        reaches = {0, *map(reach, graph.readers[old.inputs[0]])}
        for covered, wanted in pairwise(sorted(each for each in reaches if each <= reach(old))):
            further = Node(_centred_pool(wanted - covered), (pooled,), source.shape, old.layer)
            pooled = made.setdefault((source, wanted), further)
        return pooled

    return graph.rewritten(chain)


def _centred_pool(reach: int) -> Pool:
    return Pool("max", Window((2 * reach + 1,) * 2, padding=(reach, reach)))


def merge_siblings(graph: Graph) -> Graph:
    """Run the 1x1 convolutions that open a CSP block as one, so that their input is read once."""
    families: dict[object, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if isinstance(op := node.op, Convolution) and op.window == Window((1, 1)) and op.groups == 1:
            per_filter = all(isinstance(s.op, Constant) and s.shape[:2] == (1, 1) for s in node.inputs[1:])
            if per_filter and all(_reads_own_channel(part) for part in op.epilogue.reads) and _ignores_c(op.epilogue):
                families[node.inputs[0], node.shape[:2], repr(op.epilogue)].append(node)
    family_of = {node: _in_route_order(graph, nodes) for nodes in families.values() if len(nodes) > 1 for node in nodes}
    merged: dict[Node, Node] = {}

    def merge(old: Node, new: Node) -> Node:
        if old not in family_of:
            return new
        family = family_of[old]
        if family[0] not in merged:
            merged[family[0]] = _side_by_side(family, new.inputs[0])
        start = sum(sibling.shape.channels for sibling in family[: family.index(old)])
        return build.channels(merged[family[0]], start, old.shape.channels)

    return graph.rewritten(merge)


def _reads_own_channel(part: Formula) -> bool:
    return part.args[2] is C


def _ignores_c(epilogue: Formula) -> bool:
    """Whether the channel's number, which merging changes, serves only to find per-filter constants."""
    return all(part.op == "read" for part in epilogue.parts if C in part.args)


def _in_route_order(graph: Graph, siblings: list[Node]) -> list[Node]:
    """Order siblings so that a route which takes some of them can still be written in place."""
    routes = {node: reader for node in siblings for reader in graph.readers[node] if isinstance(reader.op, Concat)}
    others_follow = any(route.inputs[-1] is node for node, route in routes.items())
    elsewhere = np.inf if others_follow else -np.inf
    return sorted(siblings, key=lambda node: routes[node].inputs.index(node) if node in routes else elsewhere)


def _side_by_side(family: list[Node], source: Node) -> Node:
    ops = [node.op for node in family if isinstance(node.op, Convolution)]
    filters = Filters.of(np.concatenate([op.filters.dense() for op in ops]))
    constants = [
        build.constant(np.concatenate([node.op.values for node in nodes if isinstance(node.op, Constant)], axis=2))
        for nodes in zip(*(node.inputs[1:] for node in family), strict=True)
    ]
    shape = family[0].shape._replace(channels=filters.count)
    return Node(replace(ops[0], filters=filters), (source, *constants), shape, family[0].layer)


PASSES: tuple[Pass, ...] = (
    chain_pools,  # before fusion gives pools an epilogue
    fuse_epilogues,
    merge_siblings,
)


def optimise(graph: Graph, passes: Iterable[Pass] = PASSES) -> Graph:
    for run in passes:
        graph = run(graph)
    return graph
