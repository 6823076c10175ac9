"""Models by name: the shipped cfgs, the sample, and the published weights."""

from darknet_py.zoo.lookup import find_cfg, find_image, find_names, find_weights

__all__ = ["find_cfg", "find_image", "find_names", "find_weights"]
