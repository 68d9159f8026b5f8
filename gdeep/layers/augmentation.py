"""Random changes to images, in training only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import gmat
from gdeep import checks
from gdeep.errors import InputError
from gdeep.layers.base import BuiltinLayer, image_size
from gdeep.layers.network import Node, walk
from gdeep.layers.passes import Context
from gmat.graph import ops
from gmat.graph.images.pixels import check_size
from gmat.graph.tensor import Shape, Tensor
from gmat.noise import salt_of

_FLIPS = (None, "horizontal", "vertical", "both")
_DRAWS = 6


@dataclass(frozen=True)
class Augment(BuiltinLayer):
    """In training, move each image at random: flip, scale and rotate about its centre, then shift.

    Each is uniform within plus or minus its setting: ``shift`` as a share of the height and width,
    ``rotate`` in degrees, ``scale`` as a share of the size. ``flip`` mirrors half of the images.
    Pixels are interpolated linearly, and the border continues outwards.
    """

    shift: float = 0.0
    rotate: float = 0.0
    scale: float = 0.0
    flip: str | None = None

    def __post_init__(self) -> None:
        checks.settle(
            self,
            shift=checks.number(
                "Augment shift, a share of the size,", self.shift, least=0, below=1
            ),
            rotate=checks.number("Augment rotate, in degrees,", self.rotate, least=0, most=180),
            scale=checks.number(
                "Augment scale, a share of the size,", self.scale, least=0, below=1
            ),
        )
        if not isinstance(self.flip, str | None) or self.flip not in _FLIPS:
            raise InputError(f"Augment flip must be one of {_FLIPS} but is {self.flip!r:.60}")

    def output_shape(self, shape: Shape) -> Shape:
        image_size(shape)
        return shape

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        if not ctx.training or not x.size:
            return x, None
        rows, height, width, _ = x.shape
        draws = [
            ops.uniform(ctx.batch.noise_key, salt_of(ctx.node.number, i), (rows, 1))
            for i in range(_DRAWS)
        ]
        maps = ops.apply_many(lambda *u: self._map(u, height, width), *draws, dtype=x.dtype)
        return _resample(x, maps), None

    def _map(self, draws: Sequence[Any], height: int, width: int) -> tuple[Any, ...]:
        """The affine map from an output pixel (x, y, 1) to the input's x, and that to its y."""
        right, down, turn, zoom, mirror_x, mirror_y = (2 * draw - 1 for draw in draws)
        cos, sin = _cos_and_sin(turn * math.radians(self.rotate))
        over_x = over_y = 1 / (1 + zoom * self.scale)
        if self.flip in ("horizontal", "both"):
            over_x = gmat.where(mirror_x < 0, -over_x, over_x)
        if self.flip in ("vertical", "both"):
            over_y = gmat.where(mirror_y < 0, -over_y, over_y)
        centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
        moved_x = centre_x + right * (self.shift * width)
        moved_y = centre_y + down * (self.shift * height)
        a, b, c, d = cos * over_x, sin * over_x, -sin * over_y, cos * over_y
        return (
            a,
            b,
            centre_x - a * moved_x - b * moved_y,
            c,
            d,
            centre_y - c * moved_x - d * moved_y,
        )

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        # In training nothing needs this gradient, by `check_places`. NaN makes sure of that.
        return ops.apply(lambda dy: dy * math.nan, dy) if ctx.training else dy, ()


def check_places(nodes: Sequence[Node]) -> None:
    """Refuse an ``Augment`` through which a gradient would have to pass."""
    trained = None
    for node in walk(nodes):
        if trained and isinstance(node.layer, Augment):
            raise InputError(f"{node.name} works on the images; put it before {trained.name}")
        trained = trained or (node if node.params.slots else None)


def _cos_and_sin(angle: Any) -> tuple[Any, Any]:
    """Taylor's series of half the angle, which is good to 1e-8 from -pi to pi."""
    square = angle * angle / 4
    cos = sin = 1
    for k in range(14, 0, -2):
        cos, sin = 1 - cos * square / (k * (k - 1)), 1 - sin * square / (k * (k + 1))
    return 2 * cos * cos - 1, angle * sin * cos


def _resample(x: Tensor, maps: Sequence[Tensor]) -> Tensor:
    graph, (rows, height, width, channels) = x.graph, x.shape
    pixels = rows * height * width
    check_size(x.shape)
    exact = np.float64 if pixels > 2**24 else x.dtype  # in which pixels can be numbered

    def place(out_x: Any, out_y: Any, *m: Any) -> list[Any]:
        in_x = gmat.minimum(gmat.maximum(m[0] * out_x + m[1] * out_y + m[2], 0), width - 1)
        in_y = gmat.minimum(gmat.maximum(m[3] * out_x + m[4] * out_y + m[5], 0), height - 1)
        return [in_x, in_y, in_x, in_y]

    def corners(in_x: Any, in_y: Any, left: Any, top: Any, first: Any) -> list[Any]:
        corner = first + top * width + left
        right, down = left < width - 1, (top < height - 1) * width
        return [
            corner,
            corner + right,
            corner + down,
            corner + down + right,
            in_x - left,
            in_y - top,
        ]

    def blend(a: Any, b: Any, c: Any, d: Any, across: Any, down: Any) -> Any:
        upper, lower = a + (b - a) * across, c + (d - c) * across
        return upper + (lower - upper) * down

    def tensors(*dtypes: Any) -> list[Tensor]:
        return [graph.scratch((rows, height * width), dtype) for dtype in dtypes]

    out_y, out_x = (graph.constant(g.ravel(), x.dtype) for g in np.indices((height, width)))
    firsts = graph.constant(np.arange(rows)[:, None] * (height * width), exact)
    # Storing a number as an integer rounds it down, which a formula cannot do.
    places = ops.apply_many(
        place, out_x, out_y, *maps, out=tensors(x.dtype, x.dtype, np.int32, np.int32)
    )
    *taps, across, down = ops.apply_many(
        corners, *places, firsts, dtype=exact, out=tensors(*[np.int32] * 4, x.dtype, x.dtype)
    )
    source = x.reshape((pixels, channels))
    gathered = [ops.gathered(source, tap.reshape((pixels,))) for tap in taps]
    weights = [weight.reshape((pixels, 1)) for weight in (across, down)]
    return ops.apply(blend, *gathered, *weights).reshape(x.shape)
