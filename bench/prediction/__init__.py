"""Using a finished run: its detections on images, tiles and video, its scores, its latency and its export."""
