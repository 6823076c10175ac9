"""Builds the text of a cfg, one section per call."""

from collections.abc import Sequence

Value = int | float | str | Sequence[float]


class Net:
    """A growing list of layers. Each method appends one and returns its index."""

    def __init__(self, width: int, height: int, activation: str = "leaky") -> None:
        self.header: dict[str, Value] = {"width": width, "height": height, "channels": 3}
        self.layers: list[tuple[str, dict[str, Value]]] = []
        self.activation = activation  # of the convolutions that follow

    @property
    def last(self) -> int:
        return len(self.layers) - 1

    def add(self, section: str, **options: Value) -> int:
        self.layers.append((section, options))
        return self.last

    def conv(self, filters: int, size: int, stride: int = 1, activation: str | None = None) -> int:
        return self.add(
            "convolutional",
            batch_normalize=1,
            filters=filters,
            size=size,
            stride=stride,
            pad=1,
            activation=activation or self.activation,
        )

    def linear(self, filters: int) -> int:
        """The bare 1x1 convolution that makes a head's predictions."""
        return self.add("convolutional", filters=filters, size=1, stride=1, pad=1, activation="linear")

    def maxpool(self, size: int = 2, stride: int = 2) -> int:
        return self.add("maxpool", size=size, stride=stride)

    def upsample(self) -> int:
        return self.add("upsample", stride=2)

    def route(self, *layers: int, **options: Value) -> int:
        return self.add("route", layers=layers, **options)

    def combine(self, section: str, layer: int) -> int:
        """A [shortcut] or [sam] of the last layer and an earlier one."""
        return self.add(section, **{"from": layer}, activation="linear")

    def text(self) -> str:
        blocks = ["# For inference only. Written by cfg/generate.py.", _section("net", self.header)]
        blocks += [f"# {index}\n{_section(*layer)}" for index, layer in enumerate(self.layers)]
        return "\n\n".join(blocks) + "\n"


def _section(name: str, options: dict[str, Value]) -> str:
    return "\n".join([f"[{name}]", *(f"{key}={_spell(value)}" for key, value in options.items())])


def _spell(value: Value) -> str:
    return str(value) if isinstance(value, int | float | str) else ",".join(map(str, value))
