"""What flows through the pipeline."""

from typing import NamedTuple

from darknet_py.detections import Detections
from darknet_py.errors import ImageError
from darknet_py.pipeline.sources import Source
from darknet_py.vision.image import Pixels


class Frame(NamedTuple):
    """A decoded picture, or one frame of a video."""

    source: Source
    number: int  # from 0; a live source also counts the frames that it drops
    pixels: Pixels
    fps: float = 0  # the source's rate; 0 for a picture


class Result(NamedTuple):
    """What was found in one frame. The detections hold its pixels, so they can `draw()`."""

    source: Source
    frame: int
    detections: Detections
    fps: float = 0


class Failure(NamedTuple):
    """A source that could not be read, or not to its end. It takes that source's place among frames and results."""

    source: Source
    error: ImageError
