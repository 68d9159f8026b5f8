"""The model and the settings that ``gdeep train`` chooses for some data."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdeep import checks
from gdeep.data.dataset import Dataset
from gdeep.errors import InputError
from gdeep.layers.activations import ReLU, Softmax
from gdeep.layers.base import Layer
from gdeep.layers.basic import Dense, Dropout, Flatten, Rescale
from gdeep.layers.convolution import Conv2D, MaxPool2D
from gdeep.layers.losses import CrossEntropy, MeanSquaredError
from gdeep.layers.normalization import Standardize
from gdeep.layers.sequential import Sequential
from gdeep.training.optimizers import AdamW
from gdeep.training.schedules import Cosine, Warmup
from gdeep.training.trainer import Trainer

_SMALLEST_POOLED = 8  # pixels a side


@dataclass(frozen=True)
class Recipe:
    filters: list[int]
    hidden: list[int]
    dropout: float
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float
    label_smoothing: float

    @classmethod
    def choose(cls, data: Dataset, **given: Any) -> "Recipe":
        """Settings that are given and not None are kept."""
        rows, shape = len(data), data.x.shape[1:]
        # Few rows are soon learnt by heart, so they get more of everything that hinders that.
        scarcity = min(1, 2000 / rows)
        classifies = bool(data.schema and data.schema["classes"])
        smoothing = round(0.05 * scarcity, 3) if classifies else 0.0
        if len(shape) == 3:
            stages = min(4, max(1, math.ceil(math.log2(min(shape[:2]) / _SMALLEST_POOLED))))
            chosen = cls(
                filters=[32, 64, 64, 64][:stages],
                hidden=[128],
                dropout=0.25,
                epochs=_within(100_000 / rows, 5, 60),
                batch_size=64 if rows > 2000 else 32,
                lr=0.003,
                weight_decay=0.05,
                label_smoothing=smoothing,
            )
        else:
            batch_size = _within(2 ** round(math.log2(math.sqrt(rows))), 32, 512)
            chosen = cls(
                filters=[],
                hidden=[256, 256],
                dropout=round(0.05 + 0.05 * scarcity, 2),
                epochs=_within(10_000 * batch_size / rows, 5, max(100, 500 * batch_size // rows)),
                batch_size=batch_size,
                lr=0.004 if classifies else round(0.004 * (1 + scarcity), 4),
                weight_decay=round(0.5 * scarcity, 3),
                label_smoothing=smoothing,
            )
        return replace(chosen, **{name: v for name, v in given.items() if v is not None})

    def trainer(self, data: Dataset, seed: int) -> Trainer:
        assert data.schema is not None
        classes = data.schema["classes"]
        layers = [_scaling(data), *self._body(data.x.shape[1:])]
        dtype, spread = "float32", 1.0
        if classes:
            layers += [Dense(len(classes)), Softmax()]
        else:
            # The network learns the standardized target, and its last layer restores the units.
            centre, spread = float(data.y.mean()), float(data.y.std()) or 1.0
            layers += [Dense(1), Rescale(spread, centre)]
            if not 1e-6 < spread < 1e7 or abs(centre) > 1e4 * spread:
                dtype = "float64"  # float32 would overflow in AdamW, or round the target away
        batches = math.ceil(len(data) / checks.whole("--batch-size", self.batch_size))
        steps = checks.whole("--epochs", self.epochs) * batches
        # A noisy target is soon overfitted; a slow start lets its best epoch come at a low rate.
        warmup = max(1, steps // (20 if classes else 2))
        lr = Warmup(Cosine(checks.number("--lr", self.lr, above=0), steps), warmup)
        return Trainer(
            Sequential(layers, data.x.shape[1:], seed, dtype),
            # With eps in the gradient's units, the steps do not depend on the target's.
            AdamW(lr, eps=1e-8 * spread**2, weight_decay=self.weight_decay),
            loss=CrossEntropy(self.label_smoothing) if classes else MeanSquaredError(),
            batch_size=self.batch_size,
            seed=seed,
        )

    def _body(self, shape: tuple[int, ...]) -> list[Layer]:
        if self.filters and len(shape) != 3:
            raise InputError("--filters needs pictures; for pixel columns, pass --image-shape")
        layers: list[Layer] = []
        side = min(shape[:2])
        for filters in self.filters:
            layers += [Conv2D(filters, 3, padding="same"), ReLU()]
            if side >= _SMALLEST_POOLED:
                layers.append(MaxPool2D(2))
                side //= 2
        if len(shape) > 1:
            layers.append(Flatten())
        for units in self.hidden:
            layers += [Dense(units), ReLU(), Dropout(self.dropout)]
        return layers


def _scaling(data: Dataset) -> Layer:
    assert data.schema is not None
    if data.x.ndim == 4 and data.x.dtype == np.uint8:
        return Rescale(1 / max(1, int(data.x.max())))
    amounts = sum(column["type"] != "category" for column in data.schema.get("columns", ()))
    if data.schema["kind"] != "table" or data.x.ndim > 2:
        return Standardize()
    # Scaled by its deviation, the 1 of a rare category would become huge.
    x, marks = data.x[:, :amounts], data.x.shape[1] - amounts
    varies = np.ptp(x, axis=0) > 0
    mean, deviation = x.mean(axis=0), np.where(varies, x.std(axis=0), 1)
    return Standardize([*mean, *[0.0] * marks], [*deviation, *[1.0] * marks])


def _within(value: float, least: int, most: int) -> int:
    return min(max(round(value), least), most)
