"""Builds a detector from a YOLOv5 or ultralytics YAML. Nothing in such a file is evaluated."""
