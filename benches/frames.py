"""8-bit frames whose samples have one right answer.

A sample of an integer image is truncated. Where it falls next to a whole number, rounding decides
between two levels, and no expected output would suit every right implementation.
"""

import itertools

import numpy as np
import torch
import torch.nn.functional as F

LEVELS = 96, 160
# More than f32 errs by in a normalized coordinate.
COORDINATE_ERROR = 5e-7
# A sum of taps that falls short of a whole number by less than this may count as that number.
SUM_ERROR = 1e-3


def sample(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points` is [count, 2]. Linear, with zeros outside and aligned corners, in f64."""
    image = torch.from_numpy(plane).double()[None, None]
    samples = F.grid_sample(image, torch.from_numpy(points).double()[None, None], align_corners=True)
    # So that a whole number does not fall short of itself.
    return np.round(np.asarray(samples).ravel(), 8)


def in_doubt(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Which points could be truncated to either of two levels."""
    half = (np.array(plane.shape[::-1]) - 1) / 2
    low, high = points - np.float64(COORDINATE_ERROR), points + np.float64(COORDINATE_ERROR)
    # A sample is at its extremes at the ends of a coordinate's range, or where that crosses a pixel.
    crossing = (np.rint((points + 1) * half) / half - 1).clip(low, high)
    nearby = itertools.product(*np.stack([low, crossing, high]).transpose(2, 0, 1))
    samples = np.stack([sample(plane, np.stack(point, -1)) for point in nearby])
    return np.asarray(np.trunc(samples.min(0)) != np.trunc(samples.max(0) + SUM_ERROR))


def decisive_plane(rng: np.random.Generator, shape: tuple[int, int], points: np.ndarray) -> np.ndarray:
    """Noise, with the pixels under doubtful points drawn again until no such point is left."""
    plane = rng.integers(*LEVELS, shape, np.uint8)
    last = np.array(shape) - 1
    corner = np.floor((points[:, ::-1] + 1) / 2 * last).astype(int)
    offsets = [[0, 0], [0, 1], [1, 0], [1, 1]]
    taps = np.stack([np.ravel_multi_index((corner + offset).T, shape, mode="clip") for offset in offsets])
    unsettled = np.arange(len(points))
    while len(doubtful := unsettled[in_doubt(plane, points[unsettled])]):
        redrawn = np.zeros(plane.size, bool)
        redrawn[taps[:, doubtful]] = True
        plane.flat[redrawn] = rng.integers(*LEVELS, np.count_nonzero(redrawn), np.uint8)
        unsettled = np.flatnonzero(redrawn[taps].any(0))
    return plane
