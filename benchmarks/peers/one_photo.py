"""The shortest OpenCV 4 script that does what `darknet-py detect` does: one_photo.py CFG WEIGHTS WIDTH HEIGHT PHOTO"""

import sys

import cv2

cfg, weights, width, height, path = sys.argv[1:]
model = cv2.dnn_DetectionModel(cfg, weights)
model.setInputParams(size=(int(width), int(height)), scale=1 / 255, swapRB=True)
photo = cv2.imread(path)
for class_id, score, box in zip(*model.detect(photo, 0.25, 0.45), strict=True):
    print(class_id, score, box)
    cv2.rectangle(photo, box, (0, 255, 0), 2)
    cv2.putText(photo, f"{class_id} {score:.0%}", box[:2], cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 0), 2)
cv2.imwrite("predictions.jpg", photo)
