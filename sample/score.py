"""Measures the sample detector's AP50 on pictures that training never drew."""

import argparse
from collections import Counter, defaultdict

import numpy as np
from numpy.typing import ArrayLike

from darknet_py import Detector

from .pictures import draw_picture

FIRST_FRESH_SEED = 1_000_000  # training counts up from 0


def ap50(detector: Detector, count: int, zoom: int = 1) -> float:
    """The mean over the digits of the area under the precision-recall curve, at an IoU of 0.5."""
    printed: Counter[int] = Counter()
    guesses = defaultdict(list)  # digit -> (confidence, correct)
    for seed in range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + count):
        picture, unmatched = draw_picture(seed, (384, 288), zoom)
        printed.update(label.digit for label in unmatched)
        found = detector.detect(picture, threshold=0.005)
        for box, confidence, digit in zip(found.xyxy, found.confidence, found.class_id.tolist(), strict=True):
            matches = [label for label in unmatched if label.digit == digit and iou(label.box, box) > 0.5]
            if matches:
                unmatched.remove(matches[0])
            guesses[digit].append((confidence, bool(matches)))
    return float(np.mean([_average_precision(guesses[digit], total) for digit, total in printed.items()]))


def iou(first: ArrayLike, second: ArrayLike) -> float:
    corners = np.reshape(np.array([first, second]), (2, 2, 2))  # box, corner, axis
    shared = (corners[:, 1].min(axis=0) - corners[:, 0].max(axis=0)).clip(0).prod()
    return float(shared / (np.diff(corners, axis=1).prod(axis=2).sum() - shared))


def _average_precision(guesses: list[tuple[float, bool]], total: int) -> float:
    correct = np.array([hit for _, hit in sorted(guesses, key=lambda guess: -guess[0])], bool)
    precision = correct.cumsum() / np.arange(1, len(correct) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[correct].sum() / total)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=500)
    parser.add_argument("--zoom", type=int, default=1, help="draw the pictures this many times as large")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    print(f"AP50 {ap50(Detector('digits.cfg', device=arguments.device), arguments.pictures, arguments.zoom):.1%}")
