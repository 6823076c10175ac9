from functools import cache

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from darknet_py import load_image
from darknet_py.backends import choose_backend
from darknet_py.errors import ImageError
from darknet_py.graph.ops import Graph, Shape
from darknet_py.vision.resize import Resizer, placement

TARGET = Shape(13, 20, 3)
SIZES = st.tuples(st.integers(1, 70), st.integers(1, 70))

pytestmark = pytest.mark.parametrize("device", ["numpy", "cpu"])


@cache
def program(device, pixel_format, target):
    resizer = Resizer(pixel_format, target)
    return choose_backend(device, "fp32", 1).backend.compile(
        Graph((resizer.pixels, resizer.placement), (resizer.output,))
    )


def fitted(device, picture, fit, target=TARGET):
    pixels = load_image(picture)
    ((output,),) = program(device, pixels.format, target).run([[pixels.array, placement(pixels.size, target, fit)]])
    return output


def noise(width, height):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def bilinear(picture, width, height):
    """With the corners aligned, and no antialiasing."""
    values = picture / 255
    for axis, length in enumerate((height, width)):
        old = np.arange(values.shape[axis])
        weights = np.array([np.interp(np.linspace(0, old[-1], length), old, one) for one in np.eye(len(old))])
        values = np.moveaxis(np.tensordot(weights, values, (0, axis)), 0, axis)
    return values


@given(SIZES)
@example((1, 1))
@example((20, 13))
def test_stretch(device, size):
    np.testing.assert_allclose(fitted(device, noise(*size), "stretch"), bilinear(noise(*size), 20, 13), atol=2e-5)


@given(SIZES)
@example((70, 1))
def test_letterbox_centres_the_picture_on_grey(device, size):
    w, h = size
    width, height = (20, max(1, h * 20 // w)) if 20 / w < 13 / h else (max(1, w * 13 // h), 13)
    expected = np.full(TARGET, 0.5)
    expected[(13 - height) // 2 :, (20 - width) // 2 :][:height, :width] = bilinear(noise(w, h), width, height)
    np.testing.assert_allclose(fitted(device, noise(w, h), "letterbox"), expected, atol=2e-5)


@given(SIZES)
def test_crop_fits_the_short_side(device, size):
    width, height = (side * 8 // min(size) for side in size)
    expected = bilinear(noise(*size), width, height)[(height - 8) // 2 :, (width - 8) // 2 :][:8, :8]
    np.testing.assert_allclose(fitted(device, noise(*size), "crop", Shape(8, 8, 3)), expected, atol=2e-5)


def test_the_last_row_is_not_black_as_it_can_be_in_darknet(device):
    assert fitted(device, np.full((240, 2, 3), 255, np.uint8), "stretch", Shape(416, 2, 3)).min() > 0.999


def test_a_grey_network_gets_luma(device):
    luma = np.round(noise(20, 13) @ [[0.299], [0.587], [0.114]]) / 255
    np.testing.assert_allclose(fitted(device, noise(20, 13), "stretch", Shape(13, 20, 1)), luma, atol=1e-6)


def test_a_network_with_other_channels_needs_a_picture_with_as_many(device):
    with pytest.raises(ImageError, match="takes 4 channels, but the image has 3"):
        fitted(device, noise(2, 2), "stretch", Shape(2, 2, 4))
