"""YOLOv5-RS. `paper.yaml` holds its rows, recipe and claims."""
