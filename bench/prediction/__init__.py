"""Using a finished run: its detections on images and tiles, its scores and its latency."""
