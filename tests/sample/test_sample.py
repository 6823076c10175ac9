import pytest

from darknet_py import Detector
from darknet_py.zoo import find_image
from darknet_py.zoo.folders import SHIPPED_WEIGHTS
from sample.pictures import sample_picture
from sample.score import ap50, iou


@pytest.mark.parametrize("device", ["numpy", "auto"])
def test_every_digit_of_the_sample_picture_is_found_and_nothing_else(device):
    _, labels = sample_picture()
    found = Detector("digits", device=device).detect(find_image("digits.jpg"))
    assert len(found) == len(labels)
    for digit, box in labels:
        assert max(iou(box, other) for other in found.xyxy[found.class_name == str(digit)]) > 0.75


def test_ap50_on_fresh_pictures():
    assert ap50(Detector("digits"), count=20) > 0.9


def test_the_weights_are_under_a_megabyte():
    assert (SHIPPED_WEIGHTS / "digits.weights").stat().st_size < 1_000_000
