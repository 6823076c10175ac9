"""A network of cfg/generate.py as a PyTorch module that saves Darknet weights."""

import struct
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cfg.writer import Net

ACTIVATIONS = {"mish": nn.Mish, "logistic": nn.Sigmoid, "linear": nn.Identity}


class Model(nn.Module):
    def __init__(self, net: Net) -> None:
        super().__init__()
        self.layers: list[tuple[str, Any]] = list(net.layers)
        self.convolutions = nn.ModuleDict()
        widths: list[int] = []
        width = 3
        for index, (section, options) in enumerate(self.layers):
            if section == "convolutional":
                self.convolutions[str(index)] = _convolution(width, options)
                width = options["filters"]
            elif section == "route":
                width = sum(widths[source] for source in options["layers"])
            widths.append(width)

    def forward(self, x: Tensor) -> list[Tensor]:
        """What feeds each head, as (N, anchors, H, W, 5 + classes)."""
        outputs: list[Tensor] = []
        heads = []
        for index, (section, options) in enumerate(self.layers):
            match section:
                case "convolutional":
                    x = self.convolutions[str(index)](x)
                case "route":
                    x = torch.cat([outputs[source] for source in options["layers"]], dim=1)
                case "shortcut":
                    x = x + outputs[options["from"]]
                case "sam":
                    x = x * outputs[options["from"]]
                case "maxpool":
                    x = nn.functional.max_pool2d(x, options["size"], options["stride"], options["size"] // 2)
                case "upsample":
                    x = nn.functional.interpolate(x, scale_factor=options["stride"])
                case "yolo":
                    heads.append(torch.unflatten(x, 1, (len(options["mask"]), -1)).movedim(2, -1))
            outputs.append(x)
        return heads

    def save_weights(self, path: Path, pictures_seen: int) -> None:
        arrays: list[Any] = []
        for block in self.convolutions.values():
            conv, norm, _ = block.children()
            if isinstance(norm, nn.BatchNorm2d):
                arrays += [norm.bias, norm.weight, norm.running_mean, norm.running_var, conv.weight]
            else:
                arrays += [conv.bias, conv.weight]
        values = nn.utils.parameters_to_vector(array.contiguous() for array in arrays).detach().numpy()
        path.write_bytes(struct.pack("<3iq", 0, 2, 5, pictures_seen) + values.astype("<f4").tobytes())


def _convolution(inputs: int, options: dict[str, Any]) -> nn.Module:
    filters, size, normalised = options["filters"], options["size"], "batch_normalize" in options
    return nn.Sequential(
        nn.Conv2d(inputs, filters, size, options["stride"], size // 2, bias=not normalised),
        nn.BatchNorm2d(filters, momentum=0.03) if normalised else nn.Identity(),
        ACTIVATIONS[options["activation"]](),
    )
