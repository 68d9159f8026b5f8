"""Finding the handwriting in a gray picture.

Every connected mark, at several contrasts, pen widths and both polarities, is a candidate. The
one most like a pen stroke wins: long, sharp, distinct from the paper around it, and off the edge.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.data.morphology import Levels, Mask, bounds, close, dilate, grow, label, stroke_width
from gdeep.data.ruling import remove_ruling

_PEN_RADII = (1 / 50, 1 / 15, 1 / 5)  # Of the picture's longer side.
_FAINTEST = 0.04  # Of the range from black to white.
_DARKEST_SHADOW = 0.6
_STUBBIEST = 2.6  # The least extent of a digit, in widths of its pen.
_SHORTEST = 7  # Pixels.
_LEAST_SCORE = 0.25  # Specks and the grain of paper score about 0.1, handwriting 2 or more.
_MARKS_PER_THRESHOLD = 5
_FAINT_PART = 0.35  # Of a stroke's contrast: anything fainter is not part of it.


@dataclass(frozen=True)
class _Mark:
    score: float
    mask: Mask
    page: Levels  # The picture, in the polarity that makes this mark dark.


def find_ink(gray: Levels) -> Levels | None:
    """Return the digit alone, 1 on its strokes and 0 off them, or None if there is none."""
    best = None
    for page in map(remove_ruling, (gray, 1 - gray)):
        for mask in _dark_shapes(page):
            to_beat = best.score if best else _LEAST_SCORE
            if (score := _score(mask, page, to_beat)) > to_beat:
                best = _Mark(score, mask, page)
    if best is None:
        return None
    ink = _whole_digit(best)
    solid = _without_seams(ink > ink.max() / 2)
    is_patch = _extent(solid) < _STUBBIEST * stroke_width(solid)  # Of light or of paper.
    return None if is_patch else ink


def _dark_shapes(page: Levels) -> Iterator[Mask]:
    maps = [_ink(page, share * max(page.shape)) for share in _PEN_RADII]
    _, coarse_noise = maps[1]  # The narrowest window is blind to coarse grain.
    for ink, noise in maps:
        threshold = float(ink.max()) / 1.6
        while threshold > max(noise, coarse_noise):
            for mask in _largest_shapes(ink > threshold, _MARKS_PER_THRESHOLD):
                if _level(ink[mask]) > 1.3 * threshold:  # Or a lower threshold shows it better.
                    yield mask
            threshold /= 1.6


def _ink(page: Levels, radius: float) -> tuple[Levels, float]:
    """How much darker than the paper each pixel is, and how much of that may be noise."""
    paper = close(page, max(2, round(radius)))
    ink = (paper - page) / (paper + 0.1)  # A shadow dims paper and ink by one factor.
    low, grain = np.quantile(ink[::3, ::3], (0.1, 0.4)).tolist()
    return np.maximum(ink - grain, 0), max(_FAINTEST / 2, 3 * (grain - low))


def _largest_shapes(mask: Mask, count: int) -> Iterator[Mask]:
    labels = label(mask)
    areas = np.bincount(labels[mask], minlength=1)
    for number in np.argsort(-areas)[:count]:
        if areas[number] >= _SHORTEST:
            yield labels == number


def _level(values: Levels) -> float:
    """The value in the core of a stroke, whose rim is paler."""
    rank = int(0.8 * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def _extent(mask: Mask) -> int:
    return int(max(mask[bounds(mask)].shape))


def _without_seams(mask: Mask) -> Mask:
    """Close hairline gaps, so that a sheet of paper is fat even where lines cut it into strips."""
    seam = 1 + _extent(mask) // 50
    return ~grow(~grow(np.pad(mask, seam + 1), seam), seam)


def _border(array: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate((array[0], array[-1], array[:, 0], array[:, -1]))


def _sides_touched(mask: Mask) -> int:
    return sum(bool(side.any()) for side in (mask[0], mask[-1], mask[:, 0], mask[:, -1]))


def _score(mask: Mask, page: Levels, to_beat: float) -> float:
    """How much a mark looks like a digit; 0 if it cannot be one, or cannot reach ``to_beat``."""
    box = bounds(mask)
    height, width = mask[box].shape
    extent = max(height, width)
    margin = 3 + extent // 6
    around = tuple(slice(max(0, side.start - margin), side.stop + margin) for side in box)
    stroke, view = mask[around], page[around]
    pen = stroke_width(stroke)
    if extent < max(_SHORTEST, max(mask.shape) / 60, _STUBBIEST * pen) or width > 3 * height:
        return 0
    placement = _placement(mask, pen)
    # The inside of a 0 is a mark of the other polarity, but no different from the paper outside.
    from_outside = float(np.median(_border(view))) + _level(-view[stroke])
    if from_outside < _FAINTEST or 2 * from_outside * (2.5 * extent) ** 0.5 * placement < to_beat:
        return 0  # Most marks end here, before the costly part.

    contrast = min(_contrast(stroke, view, pen), 2 * from_outside)
    if not contrast:
        return 0
    solid = _without_seams(stroke)
    pen = stroke_width(solid)
    length = np.count_nonzero(solid) / pen
    if width > height and length < 5 * pen:  # Only a 1 is so short a stroke, and it stands up.
        return 0
    slenderness = min(1, length / pen / 10) * min(1, extent / pen / 6)
    return float(contrast * min(length, 2.5 * extent) ** 0.5 * slenderness * placement)


def _contrast(stroke: Mask, view: Levels, pen: float) -> float:
    """How much a stroke stands out from the paper on both its sides; 0 if it does not."""
    gap = 1 + round(pen / 8)
    halo = grow(stroke, gap)
    rim = grow(halo, 2) & ~halo
    if not rim.any():
        return 0
    # A shadow fades away, or goes on at one side. Each bit of the rim is compared with the ink
    # beside it, because the light may change along a stroke.
    core = -dilate(np.where(stroke, -view, -1), gap + 2 + round(pen / 2))
    steps = (view - core)[rim] / np.sqrt(view[rim] + 0.2)
    weak, usual, strong = np.quantile(steps, (0.08, 0.5, 0.8)).tolist()
    if usual < _FAINTEST or weak < 0.18 * strong:
        return 0
    return math.sqrt(weak * usual)


def _placement(mask: Mask, pen: float) -> float:
    """1 in the middle of the picture, less towards its edge, 0 for what is mostly outside it."""
    rows, columns = bounds(mask)
    centre = np.array([rows.start + rows.stop, columns.start + columns.stop]) / mask.shape / 2
    centrality = 1 - 1.5 * float(np.square(centre - 0.5).sum())
    on_edge = np.count_nonzero(_border(mask))
    if not on_edge:
        return centrality
    # A table, a finger or a line runs off the picture. So does a digit that is cropped tightly.
    height = rows.stop - rows.start
    outline = 2 * np.count_nonzero(mask) / pen
    is_cropped = height > 0.7 * mask.shape[0] and outline < 12 * height and centrality > 0.9
    if is_cropped and on_edge < 0.3 * outline:
        return 0.8 * centrality
    grazes = height > 0.2 * mask.shape[0] and _sides_touched(mask) == 1 and on_edge < 0.15 * outline
    return 0.5 * centrality if grazes else 0


def _whole_digit(mark: _Mark) -> Levels:
    """Add the mark's faint parts and its detached strokes, such as the bar of a 5."""
    ink, noise = _ink(mark.page, 2 + 1.5 * stroke_width(mark.mask))
    level = max(_level(ink[mark.mask]), noise)
    if level > _DARKEST_SHADOW:
        # A wider window sees thick blots whole. It sees shadows too, so the ink must be darker.
        wide, _ = _ink(mark.page, _extent(mark.mask) / 2)
        ink = np.where(wide > 0.9 * level, wide, ink)
    labels = label(mark.mask | (ink > max(_FAINT_PART * level, noise)))
    digit = np.isin(labels, labels[mark.mask])
    pieces = [
        piece
        for piece in _largest_shapes((labels > 0) & ~digit, 16)
        if _level(ink[piece]) > 0.4 * level and _sides_touched(piece) <= _sides_touched(digit)
    ]
    pen = stroke_width(digit)
    digit = _join(digit, pieces, pen)
    # A pen presses unevenly, so each pixel is measured against the stroke beside it.
    local = np.clip(dilate(ink, 1 + round(pen)), 0.5 * level, level)
    return np.where(grow(digit, 1), np.minimum(ink / local, 1), 0).astype(np.float32)


def _join(digit: Mask, pieces: list[Mask], pen: float) -> Mask:
    """Take in long pieces that are near the digit and short ones that nearly touch it."""
    apart = [piece for piece in pieces if np.count_nonzero(piece) >= pen**2 / 3]
    while apart:
        extent = _extent(digit)
        shape = digit.astype(np.float32)
        near, adjoining = (dilate(shape, round(r)) > 0 for r in (0.4 * extent, 2 + 1.5 * pen))
        pieces, apart = apart, []
        for piece in pieces:
            size = _extent(piece)
            if size < 3 * extent and (near if size > extent / 4 else adjoining)[piece].any():
                digit = digit | piece
            else:
                apart.append(piece)
        if len(apart) == len(pieces):
            break
    return digit
