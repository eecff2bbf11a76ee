"""How often `bench compare` finds no difference between two simulated detectors of equal skill. It should be 95%.

    python benchmarks/intervals.py [--trials 1000] [--images 200] [--protocol aitod]

Each trial draws new images. Both detectors share how hard each object is, and each has good and bad images of its own.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from bench.data.dataset import Boxes, Dataset, Detections, Image
from bench.progress import track
from bench.scoring.compare import bootstrap
from bench.scoring.evaluation import Evaluation
from bench.scoring.protocols import PROTOCOLS

CLASS_SHARES = (0.7, 0.25, 0.05)


def scattered(rng, counts):
    image = np.repeat(np.arange(len(counts)), counts)
    size = rng.lognormal(2.6, 0.6, (len(image), 1)) * rng.lognormal(0, 0.2, (len(image), 2))
    return image, rng.choice(3, len(image), p=CLASS_SHARES), np.hstack([rng.uniform(0, 800, size.shape), size])


def detector(rng, truth, hardness, images):
    trouble = hardness + rng.normal(0, 0.5, images)[truth.image] + rng.normal(0, 0.7, len(truth))
    error = rng.normal(0, 0.08, (len(truth), 4)) * np.exp(trouble / 3)[:, None]
    xywh = truth.xywh + error.clip(-0.9, 0.9) * np.tile(truth.xywh[:, 2:], 2)
    seen = Detections(truth.image, truth.label, xywh, 1 / (1 + np.exp(trouble - 1)))[trouble < 1.2]
    stray = scattered(rng, rng.poisson(4 * rng.lognormal(0, 0.6, images)))
    return Detections.joined([seen, Detections(*stray, rng.beta(1.5, 3, len(stray[0])))])


def trial(seed, images, protocol):
    rng = np.random.default_rng(seed)
    boxes = Boxes.of(*scattered(rng, rng.poisson(6 * rng.lognormal(0, 0.8, images))))
    truth = Dataset(
        "",
        ("common", "less common", "rare"),
        tuple(Image(f"scene{n}_0", Path(), 800, 800) for n in range(images)),
        boxes,
    )
    hardness = rng.normal(0, 0.7, images)[boxes.image] + rng.normal(0, 0.7, len(boxes))
    first, second = (Evaluation(protocol, truth, detector(rng, boxes, hardness, images)) for _ in range(2))
    return bootstrap(truth, first, second, 1000, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--protocol", default="aitod", choices=list(PROTOCOLS))
    given, holds = parser.parse_args(), defaultdict(list)
    for seed in track(range(given.trials), "Trials", given.trials):
        comparison = trial(seed, given.images, PROTOCOLS[given.protocol])
        for name, figure in (comparison.figures | comparison.class_ap50).items():
            if figure.low is not None:
                holds[name].append(figure.low <= 0 <= figure.high)
    print(*(f"{name} {np.mean(each):.1%}" for name, each in holds.items()), sep=", ")
