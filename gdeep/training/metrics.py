"""What ``evaluate`` reports, and the tallies from which it is worked out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.errors import InputError


@dataclass(frozen=True)
class Moments:
    """The count, mean and summed squared deviation of columns, which add up without cancelling."""

    count: int = 0
    mean: Any = 0.0
    squares: Any = 0.0

    @classmethod
    def of(cls, rows: NDArray[Any]) -> "Moments":
        # From the first row, so that a constant column gets its exact value and exactly no spread.
        first = rows[0].astype(np.float64)
        shifted = rows - first
        mean = shifted.mean(axis=0)
        return cls(len(rows), first + mean, np.square(shifted - mean).sum(axis=0))

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * (self.count * other.count / count)
        return Moments(count, self.mean + gap * (other.count / count), squares)


@dataclass(frozen=True)
class Pairs:
    """The pairs of a true and a predicted class that occurred. A full table may not fit."""

    classes: int = 0
    keys: Any = None  # true * classes + predicted
    counts: Any = None

    @classmethod
    def of(cls, true: NDArray[Any], predicted: NDArray[Any], classes: int) -> "Pairs":
        keys = true.astype(np.int64) * classes + predicted.astype(np.int64)
        return cls(classes, *np.unique(keys, return_counts=True))

    def __add__(self, other: "Pairs") -> "Pairs":
        if not (self.classes and other.classes):
            return self if self.classes else other
        keys, places = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts]))
        return Pairs(self.classes, keys, counts.astype(np.int64))


@dataclass(frozen=True)
class Tally:
    """Sums over some rows. Two tallies add up."""

    loss: float = 0.0
    weight: float = 0.0
    pairs: Pairs = Pairs()
    targets: Moments = Moments()
    errors: Any = 0.0  # squared, for each output

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.loss + other.loss,
            self.weight + other.weight,
            self.pairs + other.pairs,
            self.targets + other.targets,
            self.errors + other.errors,
        )


def _ratio(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    return np.divide(a, b, out=np.zeros(len(a)), where=b != 0)  # type: ignore[no-any-return]


class Evaluation:
    """The mean ``loss``; ``accuracy`` for a classifier, or else ``rmse`` and ``r2``.

    Whichever do not apply are None. It prints as a table.
    """

    def __init__(self, tally: Tally) -> None:
        self.loss = tally.loss / tally.weight if tally.weight else math.nan
        self.accuracy: float | None = None
        self.rmse: float | None = None
        self.r2: float | None = None
        self._tally, self._classes = tally, tally.pairs.classes
        if self._classes:
            true, predicted, counts = self._pairs
            self.accuracy = float(counts[true == predicted].sum() / counts.sum())
            return
        errors, spread = tally.errors, tally.targets.squares
        self.rmse = math.sqrt(errors.mean() / tally.targets.count)
        # As in scikit-learn: the mean over outputs, where a constant one scores 1 or 0.
        self.r2 = float(np.where(spread > 0, 1 - _ratio(errors, spread), errors == 0).mean())

    @cached_property
    def _pairs(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Each true class, predicted class and count that occurred."""
        if not self._classes:
            raise AttributeError("a regression has no classes; see loss, rmse and r2")
        return *np.divmod(self._tally.pairs.keys, self._classes), self._tally.pairs.counts

    def _by_class(self, classes: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.int64]:
        return np.bincount(classes, counts, self._classes).astype(np.int64)

    @property
    def _hits(self) -> NDArray[np.int64]:
        true, predicted, counts = self._pairs
        return self._by_class(true, counts * (true == predicted))

    @property
    def support(self) -> NDArray[np.int64]:
        """How many rows each class has."""
        true, _, counts = self._pairs
        return self._by_class(true, counts)

    @property
    def confusion(self) -> NDArray[np.int64]:
        """Counts by [true class, predicted class]."""
        true, predicted, counts = self._pairs
        matrix = np.zeros((self._classes,) * 2, np.int64)
        matrix[true, predicted] = counts
        return matrix

    @property
    def precision(self) -> NDArray[np.float64]:
        """For each class; 0 for one that is never predicted."""
        _, predicted, counts = self._pairs
        return _ratio(self._hits, self._by_class(predicted, counts))

    @property
    def recall(self) -> NDArray[np.float64]:
        return _ratio(self._hits, self.support)

    @property
    def f1(self) -> NDArray[np.float64]:
        return _ratio(2 * self.precision * self.recall, self.precision + self.recall)

    def scores(self) -> dict[str, float]:
        """The single numbers that apply, by name. Those by class are averaged over the classes."""
        if self.rmse is not None and self.r2 is not None:
            return {"loss": self.loss, "rmse": self.rmse, "r2": self.r2}
        seen = np.union1d(*self._pairs[:2])
        means = {
            name: float(getattr(self, name)[seen].mean()) for name in ("precision", "recall", "f1")
        }
        return {"loss": self.loss, "accuracy": self.accuracy or 0.0, **means}

    def table(self, names: Sequence[str] | None = None) -> str:
        """The scores and, for a classifier, a line for each class, under its name if given."""
        wanted = ("loss", "accuracy", "rmse", "r2")
        head = "  ".join(f"{k} {v:.4f}" for k, v in self.scores().items() if k in wanted)
        if not self._classes:
            return head
        names = [str(name) for name in (range(self._classes) if names is None else names)]
        if len(names) != self._classes:
            raise InputError(f"expected {self._classes} class names but got {len(names)}")
        width = max(len("class"), *map(len, names))
        rows = zip(names, self.precision, self.recall, self.f1, self.support, strict=True)
        lines = [f"{n:<{width}}  {p:9.4f}  {r:6.4f}  {f:6.4f}  {s:7}" for n, p, r, f, s in rows]
        return "\n".join([head, f"{'class':<{width}}  precision  recall      f1  support", *lines])

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return f"Evaluation({', '.join(f'{k}={v:.4f}' for k, v in self.scores().items())})"
