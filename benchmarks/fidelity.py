"""Train our yolov5n by the recipe on which the YOLOv5 package was measured, and hold it to that package's level.

    python benchmarks/fidelity.py HIT_UAV_FOLDER [--seeds 3] [--workspace FOLDER]

docs/measurements.md says which images the folder holds. Exits 1 if the mean over seeds is below the floor.
"""

import argparse
import sys
from statistics import mean

import bench

JUDGED = ("Person", "Car", "Bicycle")  # the other two classes have too few boxes
FLOOR = 35.0

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--workspace", default=".")
    arguments = parser.parse_args()

    means = []
    for seed in range(arguments.seeds):
        settings = {"size": 320, "batch": 16, "epochs": 20}
        trained = bench.train("yolov5n", arguments.data, seed, settings, workspace=arguments.workspace)
        ap50 = {name: 100 * value for name, value in trained.scores["coco"].class_ap50.items()}
        history = trained.run.record["history"]
        means.append(mean(ap50[name] for name in JUDGED))
        print(
            f"seed {seed}: coco AP50",
            *(f"{name} {ap50[name]:.1f}," for name in JUDGED),
            f"their mean {means[-1]:.1f}, all classes {mean(ap50.values()):.1f}; last losses",
            " / ".join(f"{history[-1][term]:.4f}" for term in ("box", "objectness", "class")),
            f"in {sum(epoch['seconds'] for epoch in history) / 60:.1f} min",
        )
    print(f"mean {mean(means):.1f}, floor {FLOOR}")
    sys.exit(0 if mean(means) >= FLOOR else 1)
