"""Turning whatever holds a picture into pixels."""

from __future__ import annotations

import io
import os
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from darknet_py import limits
from darknet_py.errors import ImageError

if TYPE_CHECKING:
    from PIL import Image

ImageLike: TypeAlias = "str | os.PathLike[str] | bytes | Image.Image | NDArray[Any] | Pixels"


class PixelFormat(NamedTuple):
    channels: int
    bgr: bool
    planar: bool


@dataclass(frozen=True)
class Pixels:
    """A decoded picture: C-contiguous (height, width, channels) bytes or, if `planar`, Darknet's own
    (channels, height, width) floats from 0 to 1."""

    array: NDArray[Any]
    bgr: bool = False
    planar: bool = False

    def __post_init__(self) -> None:
        dtype = np.dtype(np.float32 if self.planar else np.uint8)
        if self.array.ndim != 3 or self.array.dtype != dtype or not self.array.flags.c_contiguous:
            raise ImageError(f"pixels must be a C-contiguous {dtype} array with three axes")
        _check_size(*self.size, "the array")

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)"""
        height, width = self.array.shape[1:] if self.planar else self.array.shape[:2]
        return width, height

    @property
    def format(self) -> PixelFormat:
        return PixelFormat(self.array.shape[0 if self.planar else 2], self.bgr, self.planar)

    def to_pil(self) -> Image.Image:
        """An RGB copy."""
        from PIL import Image

        array = (self.array.transpose(1, 2, 0).clip(0, 1) * 255).round().astype(np.uint8) if self.planar else self.array
        if array.shape[2] < 3:
            return Image.fromarray(array[:, :, 0]).convert("RGB")
        return Image.frombytes("RGB", self.size, array[:, :, :3].tobytes(), "raw", "BGR" if self.bgr else "RGB")


def load_image(image: ImageLike, bgr: bool = False) -> Pixels:
    """Decode a path, encoded bytes, a PIL image or an array. `bgr` describes arrays only."""
    if isinstance(image, Pixels):
        return image
    if isinstance(image, np.ndarray):
        return Pixels(_checked_array(image), bgr)
    if image is None:
        raise ImageError("the image is None, which is what cv2.imread gives for a file that it cannot read")
    if hasattr(image, "__dlpack__"):
        return load_image(np.from_dlpack(cast(Any, image)), bgr)
    return Pixels(_decode(image))


def _checked_array(array: NDArray[Any]) -> NDArray[np.uint8]:
    if array.dtype != np.uint8:
        raise ImageError(
            f"an image array must be uint8, from 0 to 255; the range of {array.dtype} values is ambiguous. "
            "Scale it, and convert with .astype('uint8')"
        )
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise ImageError(
            f"an image array must be (height, width) or (height, width, 1, 3 or 4 channels), not {array.shape}. "
            "If channels come first, pass array.transpose(1, 2, 0); for several images, use detect_many"
        )
    _check_size(array.shape[1], array.shape[0], "the array")
    return np.ascontiguousarray(array)


def _decode(source: Any) -> NDArray[np.uint8]:
    from PIL import Image, UnidentifiedImageError

    encoded = isinstance(source, bytes | bytearray | memoryview)
    if not encoded and not isinstance(source, str | os.PathLike | Image.Image):
        raise ImageError(f"an image is a path, encoded bytes, a PIL image or an array, not {type(source).__name__}")
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"
    try:
        if isinstance(source, Image.Image):
            return _upright_rgb(source, name)
        with Image.open(io.BytesIO(source) if encoded else source) as picture:
            return _upright_rgb(picture, name)
    except UnidentifiedImageError:
        raise ImageError(f"{name}: not a picture in any format that Pillow reads") from None
    except Image.DecompressionBombError:
        raise ImageError(f"{name}: has more pixels than the limit of {limits.IMAGE_PIXELS:,}") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error) as error:  # how Pillow reports damage
        raise ImageError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def _upright_rgb(picture: Image.Image, name: str) -> NDArray[np.uint8]:
    from PIL import ExifTags, Image, ImageOps

    _check_size(*picture.size, name)
    if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I;16"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode in ("I", "F"):
        raise ImageError(f"{name}: the range of its 32-bit values is ambiguous; save it with 8 or 16 bits")
    elif picture.mode == "P":
        picture = picture.convert("RGBA")  # going straight to RGB warns if the palette is transparent
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _check_size(width: int, height: int, name: str) -> None:
    if not 0 < width * height <= limits.IMAGE_PIXELS:
        raise ImageError(
            f"{name}: has {width}x{height} pixels; it needs at least 1 and at most {limits.IMAGE_PIXELS:,}"
        )
