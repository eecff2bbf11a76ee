"""YOLOv5's auto-anchor: keep anchors that reach nearly every box, or fit new ones."""

import numpy as np

ENOUGH_RECALL = 0.98
SMALLEST_SIDE = 2.0


def best_fit(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """For each (w, h), the smallest of w/aw, aw/w, h/ah and ah/h, at the anchor where that is largest."""
    width, height = (sizes[:, axis] / anchors[:, axis, None] for axis in (0, 1))
    return np.minimum(np.minimum(width, 1 / width), np.minimum(height, 1 / height)).max(axis=0)


def best_possible_recall(sizes: np.ndarray, anchors: np.ndarray, ratio: float) -> float:
    return float((best_fit(sizes, anchors) > 1 / ratio).mean())


def fit(sizes: np.ndarray, count: int, ratio: float, rng: np.random.Generator) -> np.ndarray:
    """`count` anchors by rising area: k-means, then 1000 rounds of mutation that keep only improvements."""
    from scipy.cluster.vq import kmeans  # slow to import, and most runs keep their anchors

    usable = (sizes >= SMALLEST_SIDE).any(axis=1)
    sizes = sizes[usable] if usable.any() else sizes
    distinct, weight = np.unique(sizes.astype(np.float32), axis=0, return_counts=True)
    spread = np.maximum(sizes.std(axis=0), 1e-6)
    anchors = kmeans(sizes / spread, min(count, len(distinct)), iter=30, rng=rng)[0] * spread
    anchors = np.resize(anchors, (count, 2))  # a set with few distinct sizes gives too few clusters

    def fitness(candidate: np.ndarray) -> float:
        fits = best_fit(distinct, candidate.astype(np.float32))
        return float((fits * (fits > 1 / ratio) * weight).sum())

    best = fitness(anchors)
    for _ in range(1000):
        change = (rng.random(anchors.shape) < 0.9) * 0.1 * rng.random() * rng.standard_normal(anchors.shape)
        mutant = np.maximum(anchors * np.clip(1 + change, 0.3, 3), SMALLEST_SIDE)
        if (score := fitness(mutant)) > best:
            anchors, best = mutant, score
    return anchors[np.argsort(anchors.prod(axis=1), kind="stable")]


def choose(
    current: np.ndarray, may_keep: bool, sizes: np.ndarray, image: np.ndarray, ratio: float, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """The (A, 2) anchors to train with, and a sentence on why."""
    jittered = sizes * rng.uniform(0.9, 1.1, image.max() + 1)[image, None]
    recall = best_possible_recall(jittered, current, ratio)
    if not may_keep or recall <= ENOUGH_RECALL:
        fitted = fit(sizes, len(current), ratio, rng)
        fitted_recall = best_possible_recall(jittered, fitted, ratio)
        if not may_keep or fitted_recall > recall:
            return fitted, f"fitted anchors, which reach {fitted_recall:.1%} of the boxes"
    return current, f"default anchors, which reach {recall:.1%} of the boxes"
