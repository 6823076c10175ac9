"""A model's layers as a table."""

from collections import Counter
from collections.abc import Sequence

from darknet_py import zoo
from darknet_py.files import PathLike
from darknet_py.formats.cfg import Section, read_cfg
from darknet_py.graph.lower import lower
from darknet_py.graph.model import Model
from darknet_py.graph.ops import flops, in_order

TELLING_KEYS = ("size", "stride", "groups", "group_id", "dilation", "layers", "from", "mask", "classes", "activation")
UNREMARKABLE = {("stride", "1"), ("groups", "1"), ("activation", "linear")}


def layer_table(cfg: PathLike, size: tuple[int, int] | None = None) -> str:
    model = lower(read_cfg(zoo.find_cfg(cfg)), size)
    model.cfg.warn_of_ignored_lines()
    work = flops_by_layer(model)
    rows = [("", "input", "", str(model.input.shape), "", "")]
    for index, (layer, section) in enumerate(zip(model.layers, model.cfg.layers, strict=True)):
        parameters = f"{layer.parameter_count:,}" if layer.parameter_count else ""
        gigaflops = f"{work[index] / 1e9:.3f}" if work[index] else ""
        rows.append((str(index), layer.kind, settings(section), str(layer.output.shape), parameters, gigaflops))
    rows.append(("", "total", "", "", f"{model.parameter_count:,}", f"{work.total() / 1e9:.3f}"))
    return format_table(("layer", "section", "settings", "output WxHxC", "parameters", "GFLOP"), rows, "><<>>>")


def flops_by_layer(model: Model) -> Counter[int | None]:
    work: Counter[int | None] = Counter()
    for node in in_order(layer.output for layer in model.layers):
        work[node.layer] += flops(node)
    return work


def settings(section: Section) -> str:
    pairs = [(key, section.options[key][0].clean) for key in TELLING_KEYS if key in section.options]
    return " ".join(
        value if key == "activation" else f"{key}={value}" for key, value in pairs if (key, value) not in UNREMARKABLE
    )


def format_table(headings: Sequence[str], rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Columns of text, each aligned by its character in `alignments`: < or >."""
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, alignments, widths, strict=True)).rstrip()
        for line in lines
    )
