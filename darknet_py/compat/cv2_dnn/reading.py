"""Telling Darknet's files from other formats, and loading them."""

import os
import tempfile
from pathlib import Path
from typing import Any

from darknet_py.compat.cv2_dnn.errors import as_opencv_errors
from darknet_py.compat.cv2_dnn.net import Net
from darknet_py.compat.loading import NO_GPU, open_network


@as_opencv_errors()
def readNetFromDarknet(
    cfgFile: Any = None, darknetModel: Any = None, *, bufferCfg: Any = None, bufferModel: Any = None
) -> Net:
    """Load a cfg and its weights, from paths or from their bytes. As in OpenCV, it starts on the CPU."""
    cfg = bufferCfg if cfgFile is None else cfgFile
    weights = bufferModel if darknetModel is None else darknetModel
    if _is_path(cfg):
        return Net(open_network(cfg, weights or None, NO_GPU))
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "buffer.cfg"), Path(folder, "buffer.weights")
        for path, content in zip(paths, (cfg, weights), strict=True):
            path.write_bytes(b"" if content is None else content)
        return Net(open_network(*paths, NO_GPU))


def darknet_net(model: Any = None, config: Any = None, framework: Any = None, *more: Any, **named: Any) -> Net | None:
    """The Darknet model that the arguments of readNet or of a Model name, or None if they name another kind."""
    if isinstance(network := named.get("network", model), Net):
        return network
    if "bufferModel" in named:
        model, config, framework = model or framework, named["bufferModel"], named.get("bufferConfig")
    if _says_darknet(model) and not _is_path(config):  # readNet("darknet", the weights' bytes, the cfg's bytes)
        return readNetFromDarknet(framework, config)
    if _suffix(model) == ".cfg" or _suffix(config) == ".weights":
        model, config = config, model
    if _suffix(config) == ".cfg" or _suffix(model) == ".weights" or _says_darknet(framework):
        return readNetFromDarknet(config or Path(model).with_suffix(".cfg"), model)
    return None


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _suffix(value: Any) -> str:
    return Path(value).suffix.lower() if _is_path(value) else ""


def _says_darknet(value: object) -> bool:
    return isinstance(value, str) and value.lower() == "darknet"
