"""Draws labelled pictures of printed digits, with the font that ships inside Pillow."""

import colorsys
import math
from functools import cache
from random import Random
from string import digits
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFilter, ImageFont

Box = tuple[int, int, int, int]  # left, top, right, bottom
Colour = tuple[int, ...]

DECOYS = "ACEFHKMNPRUVWXY#%&?"  # printed among the digits, and not to be detected
HEIGHTS = (15, 72)  # of a character, in network pixels
PIXELS_PER_ATTEMPT = 1500  # to place a number; most attempts find their spot taken


class Label(NamedTuple):
    digit: int
    box: Box


def draw_picture(seed: int, size: tuple[int, int], zoom: int = 1) -> tuple[Image.Image, list[Label]]:
    """A scene for a network input of `size`, drawn `zoom` times as large."""
    random = Random(seed)
    dark = random.random() < 0.5
    picture = _backdrop(random, (size[0] * zoom, size[1] * zoom), dark)
    taken: list[Box] = []
    labels = []
    for _ in range(random.randint(2, size[0] * size[1] // PIXELS_PER_ATTEMPT)):
        number = _Number(random, zoom)
        spot = _free_spot(random, number.extent, picture.size, taken)
        if spot:
            taken.append(spot)
            labels += number.print_on(picture, ((spot[0] + spot[2]) / 2, (spot[1] + spot[3]) / 2), dark)
    return picture, labels


class _Number:
    """A tilted row of characters in one style, usually on a card."""

    def __init__(self, random: Random, zoom: int) -> None:
        self.random = random
        self.text = [random.choice(DECOYS if random.random() < 0.1 else digits) for _ in range(random.randint(1, 4))]
        self.height = zoom * math.exp(random.uniform(*map(math.log, HEIGHTS)))
        self.stretch = random.uniform(0.75, 1.3)
        self.weight = random.randint(0, 5)
        self.tilt = random.triangular(-18, 18)
        self.pitch = self.height * self.stretch * random.uniform(0.85, 1.05)
        self.card_size = (round(self.pitch * len(self.text) + 0.5 * self.height), round(1.5 * self.height))
        self.cos, self.sin = math.cos(math.radians(self.tilt)), math.sin(math.radians(self.tilt))

    @property
    def extent(self) -> tuple[int, int]:
        width, height = self.card_size
        return round(width * self.cos + height * abs(self.sin)), round(height * self.cos + width * abs(self.sin))

    def print_on(self, picture: Image.Image, centre: tuple[float, float], dark: bool) -> list[Label]:
        if self.random.random() < 0.65:
            dark = self.random.random() < 0.5
            card = Image.new("L", self.card_size)
            ImageDraw.Draw(card).rounded_rectangle((0, 0, *card.size), self.random.uniform(0, self.height / 2), 255)
            self._stamp(picture, card, centre, _colour(self.random, dark))
        ink = _colour(self.random, not dark)
        labels = []
        for index, character in enumerate(self.text):
            glyph = _glyph(character, self.weight)
            width = min(glyph.width / glyph.height * self.height * self.stretch, self.pitch)
            along = (index - (len(self.text) - 1) / 2) * self.pitch
            at = (centre[0] + along * self.cos, centre[1] - along * self.sin)
            box = self._stamp(picture, glyph.resize((round(width), round(self.height))), at, ink)
            if character in digits:
                labels.append(Label(int(character), box))
        return labels

    def _stamp(self, picture: Image.Image, mask: Image.Image, centre: tuple[float, float], colour: Colour) -> Box:
        mask = _trim(mask.rotate(self.tilt, Image.Resampling.BICUBIC, expand=True))
        left, top = round(centre[0] - mask.width / 2), round(centre[1] - mask.height / 2)
        box = (left, top, left + mask.width, top + mask.height)
        picture.paste(colour, box, mask)
        return box


def _backdrop(random: Random, size: tuple[int, int], dark: bool) -> Image.Image:
    """A gradient under faint discs, rings and lines."""
    corners = bytes(channel for _ in range(4) for channel in _colour(random, dark))
    picture = Image.frombytes("RGB", (2, 2), corners).resize(size, Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(picture, "RGBA")
    for _ in range(random.randint(0, 12)):
        start, end = ((random.uniform(0, size[0]), random.uniform(0, size[1])) for _ in range(2))
        colour = (*_colour(random, random.random() < 0.5), random.randint(20, 90))
        radius, stroke = random.uniform(0.03, 0.3) * size[0], random.randint(1, 5)
        match random.choice(("disc", "ring", "line")):
            case "disc":
                draw.circle(start, radius, fill=colour)
            case "ring":
                draw.circle(start, radius, outline=colour, width=stroke)
            case "line":
                draw.line((start, end), colour, stroke)
    return picture.filter(ImageFilter.BoxBlur(random.random()))


def _free_spot(random: Random, extent: tuple[int, int], size: tuple[int, int], taken: list[Box]) -> Box | None:
    if extent[0] > size[0] or extent[1] > size[1]:
        return None
    left, top = random.randint(0, size[0] - extent[0]), random.randint(0, size[1] - extent[1])
    right, bottom = left + extent[0], top + extent[1]
    if any(left < box[2] and box[0] < right and top < box[3] and box[1] < bottom for box in taken):
        return None
    return left, top, right, bottom


def _colour(random: Random, dark: bool) -> Colour:
    lightness = random.uniform(0.02, 0.3) if dark else random.uniform(0.72, 1)
    return tuple(round(255 * part) for part in colorsys.hls_to_rgb(random.random(), lightness, random.uniform(0, 0.8)))


@cache
def _glyph(character: str, weight: int) -> Image.Image:
    mask = Image.new("L", (200, 200))
    ImageDraw.Draw(mask).text((20, 10), character, 255, ImageFont.load_default(140), stroke_width=weight)
    return _trim(mask)


def _trim(mask: Image.Image) -> Image.Image:
    return mask.crop(mask.getbbox())


def sample_picture() -> tuple[Image.Image, list[Label]]:
    """The scene of weights/digits.jpg, drawn at twice its size and reduced for smooth edges."""
    picture, labels = draw_picture(2_000_236, (384, 288), zoom=6)
    return picture.reduce(2), [Label(digit, (x1 // 2, y1 // 2, x2 // 2, y2 // 2)) for digit, (x1, y1, x2, y2) in labels]


if __name__ == "__main__":
    sample_picture()[0].save("weights/digits.jpg", quality=90)
