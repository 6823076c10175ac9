"""Stands in for AlexeyAB's darknet.py, which for years gave its users all of ctypes too."""

from ctypes import *  # noqa: F403

from darknet_py.compat.library import *  # noqa: F403
