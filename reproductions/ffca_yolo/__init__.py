"""FFCA-YOLO. `paper.yaml` holds its rows, recipe and claims."""
