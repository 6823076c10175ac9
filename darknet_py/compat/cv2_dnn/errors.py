"""Errors that a script's `except cv2.error` catches."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from darknet_py.errors import DarknetError


class Error(DarknetError, cv2.error):
    """What the stand-in for cv2.dnn raises for bad input."""


@contextmanager
def as_opencv_errors() -> Iterator[None]:
    """Also a decorator."""
    try:
        yield
    except DarknetError as error:
        raise Error(str(error)) from error
