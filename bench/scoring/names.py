"""The protocols' names. They stand apart so that checking a paper needs neither NumPy nor Numba."""

PROTOCOL_NAMES = ("coco", "aitod", "yolov5", "ultralytics", "visdrone", "dota", "dota-v1.5", "voc")
