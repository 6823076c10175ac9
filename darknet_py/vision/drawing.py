"""Boxes and captions on a picture."""

import colorsys
from collections.abc import Iterable
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Box = tuple[float, float, float, float]

GOLDEN_TURN = 0.381966  # keeps the hues of neighbouring classes far apart


def class_colour(class_id: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb((0.56 + class_id * GOLDEN_TURN) % 1, 0.75, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def draw_boxes(picture: Image.Image, boxes: Iterable[tuple[Box, int, str]]) -> None:
    """Draw each (corners, class id, caption) in place. Give the best first: it gets the best place for its caption."""
    scale = max(picture.size) / 1000
    thickness, text_size = max(2, round(3.5 * scale)), max(11, round(19 * scale))
    pen = ImageDraw.Draw(picture)
    captions: list[tuple[Box, Image.Image]] = []
    for corners, class_id, text in boxes:
        left, top, right, bottom = _inside(corners, picture.size)
        pen.rectangle((left, top, right, bottom), outline=class_colour(class_id), width=thickness)
        caption = _caption(text, class_colour(class_id), text_size)
        taken = [place for place, _ in captions]
        captions.append((_free_place(left, top, caption.size, picture.size, taken), caption))
    for place, caption in reversed(captions):
        picture.paste(caption, (int(place[0]), int(place[1])))


def _inside(corners: Box, size: tuple[int, int]) -> Box:
    xs, ys = (
        sorted(round(max(0, min(side - 1, value))) for value in corners[axis::2]) for axis, side in enumerate(size)
    )
    return xs[0], ys[0], xs[1], ys[1]


def _free_place(left: float, top: float, size: tuple[int, int], room: tuple[int, int], taken: list[Box]) -> Box:
    """On top of the box if that is free, else the first free line inside it."""
    width, height = size
    left = max(0, min(left, room[0] - width))
    places = [(left, y, left + width, y + height) for line in range(-1, 3) if (y := top + line * height) >= 0]
    free = (a for a in places if not any(a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for b in taken))
    return next(free, places[0])


@lru_cache(maxsize=1024)
def _caption(text: str, colour: Colour, size: int) -> Image.Image:
    font, margin = _font(size), round(size * 0.3)
    text = " ".join(text.split())
    caption = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, size + margin + 2), colour)
    is_light = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2] > 135
    ImageDraw.Draw(caption).text((margin, caption.height / 2), text, "black" if is_light else "white", font, "lm")
    return caption


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
