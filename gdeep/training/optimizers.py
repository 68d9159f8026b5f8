"""Optimizers, by PyTorch's formulas and defaults. Each rule is traced once, for every backend."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import gmat
from gdeep import checks

Schedule = Callable[[int], float]


@dataclass(frozen=True)
class Optimizer:
    """``lr`` is a number, or a function of the step, which counts from 0.

    ``weight_decay`` adds ``weight_decay * w`` to the gradient of every parameter.
    """

    lr: float | Schedule = 1e-3
    _: KW_ONLY
    weight_decay: float = 0.0

    slots: ClassVar[int] = 0  # how many numbers it keeps for each parameter, all zero at first

    def __post_init__(self) -> None:
        if not callable(self.lr):
            self._check("lr", above=0)
        self._check("weight_decay", least=0)

    def _check(self, field: str, **limits: float) -> None:
        name = f"{type(self).__name__} {field}"
        checks.settle(self, **{field: checks.number(name, getattr(self, field), **limits)})

    def rates(self, steps: range) -> NDArray[np.float64]:
        if not callable(self.lr):
            return np.full(len(steps), self.lr)
        rates = list(map(self.lr, steps))
        for step, rate in zip(steps, rates, strict=True):
            if not (type(rate) is float and 0 <= rate < np.inf):
                checks.number(f"the learning rate (lr) at step {step}", rate, least=0)
        return np.array(rates, np.float64)

    def factors(self, steps: range, rates: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """The numbers that change from step to step, worked out in float64 for ``rule``."""
        return [rates]

    def update(self, w: Any, g: Any, *slots_and_factors: Any) -> tuple[Any, ...]:
        """A parameter and its slots after one step."""
        return self.rule(
            w, g + self.weight_decay * w if self.weight_decay else g, *slots_and_factors
        )

    def rule(self, w: Any, g: Any, *slots_and_factors: Any) -> tuple[Any, ...]:
        raise NotImplementedError


@dataclass(frozen=True)
class SGD(Optimizer):
    """``w -= lr * g``."""

    def rule(self, w: Any, g: Any, *more: Any) -> tuple[Any, ...]:
        (lr,) = more
        return (w - lr * g,)


@dataclass(frozen=True)
class Momentum(Optimizer):
    """``v = momentum * v + g``, then ``w -= lr * v``: no dampening, and not Nesterov's."""

    momentum: float = 0.9

    slots = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("momentum", least=0, below=1)

    def rule(self, w: Any, g: Any, *more: Any) -> tuple[Any, ...]:
        velocity, lr = more
        velocity = self.momentum * velocity + g
        return w - lr * velocity, velocity


@dataclass(frozen=True)
class Adam(Optimizer):
    """``w -= lr * m / (sqrt(v) + eps)``, where m and v are unbiased running means of g and g²."""

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    slots = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("eps", above=0)
        betas = self.betas if np.shape(self.betas) == (2,) else (self.betas, None)
        name = f"each of {type(self).__name__}'s two betas"
        checks.settle(self, betas=tuple(checks.number(name, b, least=0, below=1) for b in betas))

    def factors(self, steps: range, rates: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        counts = np.arange(steps.start + 1.0, steps.stop + 1)
        first, second = (1 - beta**counts for beta in self.betas)
        return [rates / first, second**-0.5]

    def rule(self, w: Any, g: Any, *more: Any) -> tuple[Any, ...]:
        m, v, step_size, correction = more
        m = self.betas[0] * m + (1 - self.betas[0]) * g
        v = self.betas[1] * v + (1 - self.betas[1]) * g * g
        return w - step_size * m / (gmat.sqrt(v) * correction + self.eps), m, v


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with decoupled decay: ``w *= 1 - lr * weight_decay`` before each update."""

    _: KW_ONLY
    weight_decay: float = 0.01

    def factors(self, steps: range, rates: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        return [*super().factors(steps, rates), rates * self.weight_decay]

    def update(self, w: Any, g: Any, *slots_and_factors: Any) -> tuple[Any, ...]:
        *for_adam, decay = slots_and_factors
        return self.rule(w - decay * w, g, *for_adam)


@dataclass(frozen=True)
class AdaGrad(Optimizer):
    """``s += g²``, then ``w -= lr * g / (sqrt(s) + eps)``."""

    lr: float | Schedule = 1e-2
    eps: float = 1e-10

    slots = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("eps", above=0)

    def rule(self, w: Any, g: Any, *more: Any) -> tuple[Any, ...]:
        total, lr = more
        total = total + g * g
        return w - lr * g / (gmat.sqrt(total) + self.eps), total


@dataclass(frozen=True)
class RMSProp(Optimizer):
    """``v = alpha * v + (1 - alpha) * g²``, then ``w -= lr * g / (sqrt(v) + eps)``: not centred."""

    lr: float | Schedule = 1e-2
    alpha: float = 0.99
    eps: float = 1e-8

    slots = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("alpha", least=0, below=1)
        self._check("eps", above=0)

    def rule(self, w: Any, g: Any, *more: Any) -> tuple[Any, ...]:
        v, lr = more
        v = self.alpha * v + (1 - self.alpha) * g * g
        return w - lr * g / (gmat.sqrt(v) + self.eps), v
