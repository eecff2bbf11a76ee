"""Greedy NMS for inference on a CPU. It stops once an image has its maximum number of detections."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, error_model="numpy")
def first_survivors(ranked: np.ndarray, threshold: np.float32, limit: int) -> np.ndarray:
    """Of (B, N, 6) float32 rows of corners, confidence and class, by falling confidence. Rows of zeros are padding."""
    limit, zero = min(limit, ranked.shape[1]), np.float32(0)
    kept, most = np.zeros((len(ranked), limit, 6), np.float32), 0
    held = np.empty((6, limit), np.float32)  # the kept boxes column by column, with the area in the score's place
    for image in range(len(ranked)):
        count = 0
        for row in ranked[image]:
            left, top, right, bottom, score, label = row
            if count == limit or not score > 0:
                break
            area, removals = (right - left) * (bottom - top), 0
            for k in range(count):  # with no early exit, so that it is vectorised
                width = max(min(right, held[2, k]) - max(left, held[0, k]), zero)
                shared = width * max(min(bottom, held[3, k]) - max(top, held[1, k]), zero)
                removals += (shared / (held[4, k] + area - shared) > threshold) & (held[5, k] == label)
            if not removals:
                for column in range(6):
                    kept[image, count, column] = held[column, count] = row[column]
                held[4, count] = area
                count += 1
        most = max(most, count)
    return kept[:, :most]
