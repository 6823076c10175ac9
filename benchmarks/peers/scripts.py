"""Scripts of the kinds that Darknet's users have, for benchmarks/compat.py. Each searches the photos named on stdin.

python scripts.py library|forward|model DATA CFG WEIGHTS WIDTH HEIGHT [--stand-in]
"""

import sys

import cv2
import numpy as np

THRESHOLD, NMS = 0.25, 0.45


def library(data, cfg, weights, size, photos):
    import darknet

    network, names, _ = darknet.load_network(cfg, data, weights)
    for photo in photos:
        image = darknet.make_image(*size, 3)
        darknet.copy_image_from_bytes(image, cv2.resize(cv2.cvtColor(photo, cv2.COLOR_BGR2RGB), size).tobytes())
        darknet.print_detections(darknet.detect_image(network, names, image, THRESHOLD, nms=NMS))
        darknet.free_image(image)


def forward(data, cfg, weights, size, photos):
    net = cv2.dnn.readNetFromDarknet(cfg, weights)
    outputs = net.getUnconnectedOutLayersNames()
    for photo in photos:
        net.setInput(cv2.dnn.blobFromImage(photo, 1 / 255, size, swapRB=True))
        rows = np.concatenate([table[table[:, 4] > THRESHOLD] for table in net.forward(outputs)])
        boxes, scores = rows[:, :4] * (photo.shape[1::-1] * 2), rows[:, 5:].max(axis=1)
        boxes[:, :2] -= boxes[:, 2:] / 2
        for index in cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), THRESHOLD, NMS):
            print(f"{rows[index, 5:].argmax()}: {scores[index]:.0%}")


def model(data, cfg, weights, size, photos):
    detector = cv2.dnn_DetectionModel(cfg, weights)
    detector.setInputParams(size=size, scale=1 / 255, swapRB=True)
    for photo in photos:
        for class_id, score, _ in zip(*detector.detect(photo, THRESHOLD, NMS), strict=True):
            print(f"{class_id}: {score:.0%}")


if __name__ == "__main__":
    name, data, cfg, weights, width, height, *stand_in = sys.argv[1:]
    if stand_in and name != "library":
        from darknet_py.compat import cv2_dnn

        cv2_dnn.install()
    photos = (cv2.imread(line.rstrip("\n")) for line in sys.stdin)
    {"library": library, "forward": forward, "model": model}[name](
        data, cfg, weights, (int(width), int(height)), photos
    )
