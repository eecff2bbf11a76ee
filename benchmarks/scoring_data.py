"""A made-up truth and predictions, with AI-TOD's box sizes, its skew over classes and its few very dense images."""

import json

import numpy as np

SIDE = 800
CLASS_SHARES = np.array([0.002, 0.002, 0.02, 0.05, 0.001, 0.88, 0.044, 0.001])


def write(folder, images=2800, boxes=75_000, detections=370_000, seed=0, skill=0.18, unevenness=1.3):
    """The seed decides the truth and, with `skill`, the predictions. Returns the two files."""
    rng = np.random.default_rng(seed)
    density = rng.lognormal(0, unevenness, images)

    def scattered(count):
        size = rng.lognormal(2.45, 0.4, (count, 1)) * rng.lognormal(0, 0.2, (count, 2))
        image = rng.choice(images, count, p=density / density.sum())
        label = rng.choice(len(CLASS_SHARES), count, p=CLASS_SHARES)
        return image, label, np.hstack([rng.random((count, 2)) * (SIDE - size), size])

    image, label, xywh = scattered(boxes)
    xywh = xywh.round()
    truth = {
        "images": [{"id": n, "file_name": f"{n:06}.png", "width": SIDE, "height": SIDE} for n in range(images)],
        "categories": [{"id": n, "name": f"class-{n}"} for n in range(len(CLASS_SHARES))],
        "annotations": [
            {"id": n, "image_id": i, "category_id": c, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for n, (i, c, box) in enumerate(sorted(zip(image.tolist(), label.tolist(), xywh.tolist(), strict=True)), 1)
        ],
    }

    source = rng.integers(boxes, size=detections // 2)
    error = rng.normal(0, skill, (len(source), 4))
    size = xywh[source, 2:]
    near = np.hstack([xywh[source, :2] + error[:, :2] * size, size * np.exp(error[:, 2:])])
    stray = scattered(detections - len(source))
    score = np.r_[
        np.exp(-6 * np.abs(error).mean(axis=1)) * rng.random(len(source)), 0.3 * rng.random(len(stray[0])) ** 3
    ]
    columns = [np.concatenate(pair) for pair in zip((image[source], label[source], near), stray, strict=True)]
    order = np.lexsort((-score, columns[0]))
    # As mmdetection writes them: float32 values with all their digits.
    columns = [columns[0], columns[1], columns[2].astype(np.float32), score.astype(np.float32)]
    rows = zip(*(column[order].tolist() for column in columns), strict=True)
    found = [{"image_id": i, "bbox": box, "score": s, "category_id": c} for i, c, box, s in rows]

    paths = folder / "truth.json", folder / f"predictions-{skill}.json"
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in zip(paths, (truth, found), strict=True):
        path.write_text(json.dumps(content))
    return paths
