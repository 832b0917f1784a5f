"""Anchors for a set of boxes, by k-means with the IoU of sizes as their likeness. A size is a width and a height."""

import numpy as np

MAX_STEPS = 1000
STARTS = 5
PART = 2048  # sizes at a time, so that their overlaps stay in the cache


def size_overlaps(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The IoU of each anchor with each size, when both have the same centre."""
    widths, heights = np.ascontiguousarray(sizes.T)
    shared = np.minimum(anchors[:, :1], widths) * np.minimum(anchors[:, 1:], heights)
    return shared / (anchors.prod(1, keepdims=True) + widths * heights - shared)


def mean_overlap(sizes: np.ndarray, anchors: np.ndarray) -> float:
    return float(size_overlaps(sizes, anchors).max(0).mean())


def _spread_start(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++: a size that is unlike those chosen so far is likelier to come next."""
    chosen, distances = [], np.ones(len(sizes))
    for _ in range(count):
        weights = np.square(distances) + 1e-30
        chosen.append(rng.choice(len(sizes), p=weights / weights.sum()))
        distances = np.minimum(distances, 1 - size_overlaps(sizes, sizes[chosen[-1:]])[0])
    return sizes[chosen]


def _settled(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    parts = np.array_split(sizes, 1 + len(sizes) // PART)
    for _ in range(MAX_STEPS):
        nearest = np.concatenate([size_overlaps(part, anchors).argmax(0) for part in parts])
        members = np.bincount(nearest, minlength=len(anchors))[:, None]
        sums = np.column_stack([np.bincount(nearest, side, len(anchors)) for side in sizes.T])
        moved = np.where(members, sums / np.maximum(1, members), anchors)
        if np.allclose(moved, anchors, rtol=1e-4):
            break
        anchors = moved
    return moved


def find_anchors(sizes: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The best result of a few starts, smallest first."""
    rng = np.random.default_rng(seed)
    results = [_settled(sizes, _spread_start(sizes, count, rng)) for _ in range(STARTS)]
    best = max(results, key=lambda anchors: mean_overlap(sizes, anchors))
    return best[np.argsort(best.prod(1))]
