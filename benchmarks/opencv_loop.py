"""The loop that people write around OpenCV 4's dnn module. It needs only OpenCV, so it can run in another environment.

usage: opencv_loop.py CFG WEIGHTS WIDTH HEIGHT SOURCE RESULTS [ANNOTATED]

SOURCE is a folder of photos or a video. It prints the seconds for each picture, once the model is loaded and warm.
"""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np


def pictures(source):
    if source.is_dir():
        for path in sorted(source.iterdir()):
            yield path.name, cv2.imread(str(path))
    else:
        capture = cv2.VideoCapture(str(source))
        while (frame := capture.read()[1]) is not None:
            yield source.name, frame


def draw(picture, found):
    for class_id, confidence, (left, top, width, height) in found:
        cv2.rectangle(picture, (left, top), (left + width, top + height), (0, 255, 0), 2)
        cv2.putText(picture, f"{class_id} {confidence:.0%}", (left, top - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 0)


def main(cfg, weights, width, height, source, results, annotated=None):
    model = cv2.dnn.DetectionModel(cv2.dnn.readNetFromDarknet(cfg, weights))
    model.setInputParams(1 / 255, (int(width), int(height)), swapRB=True)
    model.detect(np.zeros((64, 64, 3), np.uint8))
    start, count, writer = time.perf_counter(), 0, None
    with Path(results).open("w") as file:
        for name, picture in pictures(Path(source)):
            found = list(zip(*(np.asarray(part).tolist() for part in model.detect(picture, 0.25, 0.45)), strict=True))
            print(json.dumps({"source": name, "detections": found}), file=file)
            count += 1
            if not annotated:
                continue
            draw(picture, found)
            path = str(Path(annotated, name))
            if Path(source).is_dir():
                cv2.imwrite(path, picture)
            else:
                writer = writer or cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 25, picture.shape[1::-1])
                writer.write(picture)
    if writer:
        writer.release()
    print((time.perf_counter() - start) / count)


if __name__ == "__main__":
    main(*sys.argv[1:])
