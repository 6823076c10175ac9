"""A model as ncnn's .param and .bin files, with batch norm and activations folded in as ncnnoptimize would."""

from collections import Counter

import numpy as np

from darknet_py.graph.ops import Constant, Convolution, Pool, in_order

FUSED_ACTIVATIONS = {"linear": "9=0", "relu": "9=1", "leaky": "9=2 -23310=1,0.1", "logistic": "9=4", "mish": "9=5"}


def write_ncnn(model, param_path, bin_path):
    nodes = in_order(layer.output for layer in model.layers)
    layers = [("Input", [], "image", "")]  # type, inputs, output, settings
    blobs = []  # the name of each cfg layer's output

    def add(kind, inputs, settings=""):
        layers.append((kind, inputs, f"blob{len(layers):04}", settings))
        return layers[-1][2]

    def activated(blob, section, default):
        name = section.options["activation"][0].clean if "activation" in section.options else default
        kinds = {"leaky": ("ReLU", "0=0.1"), "swish": ("Swish", ""), "mish": ("Mish", ""), "relu": ("ReLU", "")}
        return blob if name == "linear" else add(kinds[name][0], [blob], kinds[name][1])

    with bin_path.open("wb") as weights:
        for index, section in enumerate(model.cfg.layers):
            blob, ops = blobs[-1] if blobs else "image", [node.op for node in nodes if node.layer == index]
            if section.name == "convolutional":
                name = section.options["activation"][0].clean
                kind, settings = _convolution(ops, weights)
                blob = add(kind, [blob], f"{settings} {FUSED_ACTIVATIONS.get(name, '')}")
                blob = blob if name in FUSED_ACTIVATIONS else activated(blob, section, name)
            elif section.name == "route":
                parts = [blobs[reference] for reference in section.integers("layers")]
                if section.integer("groups", 1) > 1:
                    count = model.layers[index].output.shape.channels // len(parts)
                    start = section.integer("group_id", 0) * count
                    crop = f"-23309=1,{start} -23310=1,{start + count} -23311=1,0"
                    parts = [add("Crop", [part], crop) for part in parts]
                blob = add("Concat", parts) if len(parts) > 1 else parts[0]
            elif section.name == "shortcut":
                blob = activated(add("BinaryOp", [blob, blobs[section.integers("from")[0]]]), section, "linear")
            elif section.name == "maxpool":
                ((size, _), (stride, _), (before, _), _) = next(op.window for op in ops if isinstance(op, Pool))
                after = section.integer("padding", size - 1) - before
                blob = add("Pooling", [blob], f"1={size} 2={stride} 3={before} 14={after} 15={after} 5=1")
            elif section.name == "upsample":
                stride = float(section.integer("stride", 2))
                blob = add("Interp", [blob], f"0=1 1={stride} 2={stride}")
            elif section.name not in ("yolo", "region", "dropout"):
                raise ValueError(f"no ncnn form for [{section.name}]")
            blobs.append(blob)
    param_path.write_text(_listing(layers))


def _convolution(ops, file):
    op = next(op for op in ops if isinstance(op, Convolution))
    *scale, shift = (op.values.ravel() for op in ops if isinstance(op, Constant))
    filters = op.filters.dense() * (scale[0][:, None, None, None] if scale else 1)
    file.write(bytes(4) + np.float32(filters).tobytes() + shift.tobytes())  # four zero bytes mean float32
    (size, _), (stride, _), (padding, _), dilation = op.window
    settings = f"0={len(filters)} 1={size} 2={dilation} 3={stride} 4={padding} 5=1 6={filters.size}"
    return ("ConvolutionDepthWise", f"{settings} 7={op.groups}") if op.groups > 1 else ("Convolution", settings)


def _listing(layers):
    """ncnn lets one layer read each blob, so those with more readers are split."""
    readers, taken, lines = Counter(name for _, inputs, _, _ in layers for name in inputs), Counter(), []
    for kind, inputs, output, settings in layers:
        names = []
        for name in inputs:
            names.append(f"{name}_{taken[name]}" if readers[name] > 1 else name)
            taken[name] += 1
        lines.append(f"{kind} to_{output} {len(names)} 1 {' '.join([*names, output])} {settings}")
        if readers[output] > 1:
            copies = " ".join(f"{output}_{copy}" for copy in range(readers[output]))
            lines.append(f"Split split_{output} 1 {readers[output]} {output} {copies}")
    blob_count = len(layers) + sum(count for count in readers.values() if count > 1)
    return "\n".join(["7767517", f"{len(lines)} {blob_count}", *lines, ""])
