"""The parts of a YOLO. `bench.models.yolo_design` says which of them make up each model."""
