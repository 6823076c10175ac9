"""A model as a torch module, made from the nodes that the exporter would write. It knows those of YOLOv3 to v7."""

import torch
from torch import fx
from torch.nn import functional

from darknet_py.export.maths import NATIVE_ACTIVATIONS
from darknet_py.export.ops import translate
from darknet_py.export.tensors import Tensor

PLAIN = {
    "Add": torch.add,
    "Mul": torch.mul,
    "Mish": functional.mish,
    "Relu": functional.relu,
    "Sigmoid": torch.sigmoid,
}


def to_module(model):
    tensors = translate(model.outputs, {model.input: "images"}, list(NATIVE_ACTIVATIONS))
    root, graph = torch.nn.Module(), fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    made = {tensors[model.input]: fx.Proxy(graph.placeholder("images"), tracer)}

    def make(value):
        if not isinstance(value, Tensor):
            name = f"constant{len(graph.nodes)}"
            root.register_buffer(name, torch.tensor(value))
            return fx.Proxy(graph.get_attr(name), tracer)
        return made[value]

    outputs = [tensors[node] for node in model.outputs]
    pending = outputs[::-1]
    while pending:
        tensor = pending.pop()
        if waiting := [source for source in tensor.inputs if isinstance(source, Tensor) and source not in made]:
            pending += [tensor, *waiting]
        elif tensor not in made:
            made[tensor] = _apply(tensor, make)
    graph.output([made[tensor].node for tensor in outputs])
    return fx.GraphModule(root, graph)


def _apply(tensor, make):
    x, options = make(tensor.inputs[0]), tensor.attributes
    match tensor.op:
        case "Conv":
            x, padding = _padded(x, options["pads"], 0.0)
            window = options["strides"], padding, options["dilations"], options["group"]
            return torch.conv2d(x, *map(make, tensor.inputs[1:]), *window)
        case "MaxPool":
            x, padding = _padded(x, options["pads"], -torch.inf)
            return torch.max_pool2d(x, options["kernel_shape"], options["strides"], padding)
        case "LeakyRelu":
            return functional.leaky_relu(x, options["alpha"])
        case "Concat":
            return torch.cat([make(source) for source in tensor.inputs], options["axis"])
        case "Slice":
            start, stop, axis, step = (limit.item() for limit in tensor.inputs[1:])
            return x[(slice(None),) * axis + (slice(start, stop, step),)]
        case "Resize":
            return functional.interpolate(x, size=tensor.shape[1:], mode="nearest")
    return PLAIN[tensor.op](*map(make, tensor.inputs))


def _padded(x, pads, value):
    """PyTorch's windows pad both sides alike. Anything else takes a copy."""
    top, left, bottom, right = pads
    if (top, left) == (bottom, right):
        return x, (top, left)
    return functional.pad(x, (left, right, top, bottom), value=value), (0, 0)
