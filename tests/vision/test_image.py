import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from darknet_py import Detector, Pixels, load_image
from darknet_py.errors import ImageError

RGB = np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8)
GREY = RGB[:, :, [0, 0, 0]]


def encoded(picture, kind, **options):
    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    picture.save(content := io.BytesIO(), kind, lossless=True, **options)
    return content.getvalue()


def exif(orientation):
    block = Image.Exif()
    block.update({ExifTags.Base.Make: "maker", ExifTags.Base.Orientation: orientation})
    return block


def with_palette(**options):
    picture = Image.fromarray(np.arange(9 * 14, dtype=np.uint8).reshape(9, 14))
    picture.putpalette(RGB.tobytes())
    return encoded(picture, "PNG", **options)


FILES = {
    **{kind: (encoded(RGB, kind), RGB) for kind in ("PNG", "BMP", "TIFF", "WEBP", "PPM")},
    "grey": (encoded(RGB[:, :, 0], "PNG"), GREY),
    "grey with alpha": (encoded(RGB[:, :, :2], "PNG"), GREY),
    "palette": (with_palette(), RGB),
    "transparent palette": (with_palette(transparency=bytes(range(99))), RGB),
    "RGBA": (encoded(np.dstack([RGB, RGB[:, :, 0]]), "PNG"), RGB),
    "CMYK": (encoded(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    **{f"16-bit {k}": (encoded(RGB[:, :, 0] * np.uint16(256) + 200, k), GREY) for k in ("PNG", "TIFF", "PPM")},
    "1x1": (encoded(RGB[:1, :1], "PNG"), RGB[:1, :1]),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.filterwarnings("error")
def test_a_file_gives_its_plain_rgb_form(tmp_path, name):
    content, expected = FILES[name]
    path = tmp_path / "été 1.picture"
    path.write_bytes(content)
    with Image.open(path) as picture:
        for source in (path, str(path), content, bytearray(content), picture):
            assert np.array_equal(load_image(source, bgr=True).to_pil(), expected)


def test_16_bit_colour_keeps_the_high_byte():
    cv2 = pytest.importorskip("cv2")
    content = cv2.imencode(".png", RGB[:, :, ::-1] * np.uint16(256) + 200)[1].tobytes()
    assert np.array_equal(load_image(content).array, RGB)


def test_a_cmyk_jpeg_is_not_inverted():
    picture = Image.new("RGB", (8, 8), (200, 40, 90)).convert("CMYK")
    np.testing.assert_allclose(load_image(encoded(picture, "JPEG")).array[0, 0], (200, 40, 90), atol=3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_rotation_is_applied_once(kind, orientation):
    content = encoded(RGB, kind, exif=exif(orientation))
    picture = Image.open(io.BytesIO(content))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert expected.shape[:2] == ((14, 9) if 5 <= orientation <= 8 else (9, 14))
    for source in (content, picture, picture):
        assert np.array_equal(load_image(source).array, expected)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.dictionaries(st.integers(6, 49), st.integers(0, 255), max_size=3))
@example("JPEG", {17: 0x1A})  # the camera's make becomes the resolution, as text
def test_damaged_exif_does_not_cost_the_picture(kind, damage):
    block = bytes(damage.get(place, byte) for place, byte in enumerate(exif(6).tobytes()))
    pixels, stored = load_image(encoded(RGB, kind, exif=block)).array, load_image(encoded(RGB, kind)).array
    assert np.array_equal(np.sort(pixels, None), np.sort(stored, None))
    if damage.keys() <= {17}:
        assert np.array_equal(pixels, np.rot90(stored, -1))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(st.sampled_from(list(FILES)), st.dictionaries(st.integers(0, 200), st.integers(0, 9), min_size=1, max_size=3))
def test_a_damaged_file_is_decoded_or_refused(name, damage):
    with suppress(ImageError):
        content = bytes(damage.get(place, byte) for place, byte in enumerate(FILES[name][0]))
        assert load_image(content).format.channels == 3


def closed_picture():
    with Image.open(io.BytesIO(FILES["PNG"][0])) as picture:
        return picture


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("gone.jpg", "gone.jpg: No such file"),
        (b"<html>", "not a picture"),
        (encoded(np.tile(RGB, (9, 9, 1)), "JPEG")[:-900], "truncated"),
        (encoded(RGB, "EPS"), "PostScript"),
        (np.broadcast_to(np.uint8(0), (1, 2**24 + 3)), "limit for one side"),
        (None, "cv2.imread"),
        ([1, 2], "not list"),
        (closed_picture(), "closed"),
        (Image.new("F", (2, 2)), "range of its 32-bit values is ambiguous"),
        (RGB / 255, "range of float64 values is ambiguous"),
        (RGB.astype(np.uint16), "range of uint16 values is ambiguous"),
        (RGB.transpose(2, 0, 1), "If channels come first"),
        (RGB[None], "use detect_many"),
        (RGB[:0], "14x0 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unreadable_or_ambiguous_is_refused(image, message):
    with pytest.raises(ImageError, match=message):
        load_image(image)


def test_pixels_check_what_kernels_will_read():
    for array in (RGB[:, ::2], RGB.astype(np.float32), RGB[0]):
        with pytest.raises(ImageError, match="C-contiguous uint8"):
            Pixels(array)
    for channels, bgr in ((0, False), (5, True)):
        with pytest.raises(ImageError, match=f"cannot have {channels} channels"):
            Pixels(np.zeros((2, 2, channels), np.uint8), bgr)


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_every_form_of_an_array_gives_the_same_boxes(device, sample_photo):
    detector, grey = Detector("digits", device=device), sample_photo[:, :, 1]
    expected = detector.detect(sample_photo.copy())
    forms = [
        detector.detect(sample_photo),
        detector.detect(np.asfortranarray(sample_photo)),
        detector.detect(sample_photo[:, :, ::-1], bgr=True),
        detector.detect(np.dstack([sample_photo, grey])),
    ]
    assert not sample_photo.flags.writeable
    assert [found.to_json() for found in forms] == [expected.to_json()] * 4
    assert detector.detect(grey).to_json() == detector.detect(np.dstack([grey] * 3)).to_json()


def test_50_megapixels_and_one_pixel(sample_photo):
    detector = Detector("digits")
    small, large = detector.detect(sample_photo), detector.detect(sample_photo.repeat(7, 0).repeat(8, 1))
    assert large.width * large.height > 50e6
    assert sorted(large.class_name) == sorted(small.class_name)
    np.testing.assert_allclose(np.sort(large.xyxy / [8, 7, 8, 7], 0), np.sort(small.xyxy, 0), atol=3)
    tiny, flat = (detector.candidates(np.full((side, side, 3), 90, np.uint8), 0).table for side in (1, 50))
    np.testing.assert_allclose(tiny, flat, atol=1e-6)


def test_a_view_with_reversed_channels_is_not_copied():
    frame = np.ascontiguousarray(RGB[:, :, ::-1])
    pixels = load_image(frame[:, :, ::-1])
    assert np.shares_memory(pixels.array, frame)
    np.testing.assert_array_equal(pixels.to_pil(), RGB)
