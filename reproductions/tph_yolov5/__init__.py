"""TPH-YOLOv5. `paper.yaml` holds its rows and recipe."""
