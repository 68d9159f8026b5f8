"""Removing the lines of ruled and squared paper."""

import numpy as np

from gdeep.data.morphology import Levels, close, dilate

_MAX_SLOPE = 0.3
_SAMPLES = 32
_MAX_MISSES = 8  # Where ink covers the line.
_END_WEIGHT = 5  # So a line may miss one of the samples at its ends, and no more.
_FAINTEST = 0.015


def remove_ruling(page: Levels) -> Levels:
    """Lighten thin, straight, dark lines that run from edge to edge, across or down."""
    return _remove_lines_across(_remove_lines_across(page).T).T


def _remove_lines_across(page: Levels) -> Levels:
    height, width = page.shape
    darkness = close(page, max(2, max(page.shape) // 70), axes=(0,)) - page
    nearby = dilate(darkness, 2)  # Paper is never quite flat, and other lines cross.
    columns = np.linspace(0, width - 1, _SAMPLES).astype(np.intp)
    slopes = np.linspace(-_MAX_SLOPE, _MAX_SLOPE, int(_MAX_SLOPE * width / 2) | 1)
    drift = np.rint(slopes[:, None] * (np.arange(width) - width / 2)).astype(np.intp)

    # A Hough transform: for each slope and height, count the samples that are bare paper.
    bare = nearby[:, columns] < max(_FAINTEST, 2 * float(np.quantile(nearby[:, columns], 0.3)))
    reach = int(np.abs(drift).max())
    weights = np.pad(np.ones(_SAMPLES - 4, np.uint8), 2, constant_values=_END_WEIGHT)
    padded = np.pad(bare * weights, ((reach, reach), (0, 0)))
    shifted = np.lib.stride_tricks.sliding_window_view(padded, height, axis=0)
    misses = shifted[drift[:, columns] + reach, np.arange(_SAMPLES)].sum(axis=1, dtype=np.uint8)

    middles = np.flatnonzero(misses.min(axis=0) <= _MAX_MISSES)
    rows = (middles[:, None] + drift[misses.argmin(axis=0)[middles]]).clip(0, height - 1)
    across = np.broadcast_to(np.arange(width), rows.shape)
    # Take away only what the line itself adds, so that a stroke along it survives.
    strength = 1.25 * np.median(nearby[rows, across], axis=1, keepdims=True)
    lines = np.zeros_like(page)
    np.maximum.at(lines, (rows.ravel(), across.ravel()), np.repeat(strength, width))
    cleaned: Levels = page + np.minimum(darkness, dilate(lines, 2, axes=(0,)))
    return cleaned
