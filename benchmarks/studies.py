"""The studies in reports/: FMCM-YOLO's ablation, and the five papers' models beside YOLOv5, with three seeds.

    python benchmarks/studies.py DATASET [--set size=256 --set epochs=7] [more options of both commands]

The recipe is narrow enough for two cores. Rows A and J are the same runs in both studies.
"""

import subprocess
import sys

RECIPE = """weights=none width=0.125 depth=0.33 batch=16 nominal_batch=16 optimiser=adamw lr=0.005 final_lr_factor=0.01
momentum=0.9 warmup_epochs=0 warmup_batches=30 warmup_bias_lr=0.01 scale=0.2 saturation=0.2 value=0.2
max_detections=300 size=256 epochs=7"""
STUDIES = (
    ["reproduce", "fmcm-yolo", "--rows=A,B,C,D,E,F,G,H,I,J"],
    ["study", "yolov5s", "fmcm-yolo", "yolov5-rs", "uav-sce", "air-to-ground", "msfe-cnn"],
)

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    options = [*(f"--set={each}" for each in RECIPE.split()), "--data", *sys.argv[1:]]
    sys.exit(max(subprocess.run([sys.executable, "-m", "bench", *each, *options]).returncode for each in STUDIES))
