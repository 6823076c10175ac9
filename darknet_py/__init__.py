"""Fast inference for Darknet's .cfg and .weights files."""

from darknet_py.classifier import Classification, Classifier
from darknet_py.detections import Detection, Detections
from darknet_py.detector import Detector
from darknet_py.errors import DarknetError, DarknetWarning
from darknet_py.network import Network
from darknet_py.vision.image import Pixels, load_image
from darknet_py.vision.nms import Candidates, non_max_suppression

__all__ = [
    "Candidates",
    "Classification",
    "Classifier",
    "DarknetError",
    "DarknetWarning",
    "Detection",
    "Detections",
    "Detector",
    "Network",
    "Pixels",
    "load_image",
    "non_max_suppression",
]
