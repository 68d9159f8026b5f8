"""Learning-rate schedules: functions of the step, which counts from 0."""

import math
from dataclasses import dataclass

from gdeep import checks
from gdeep.training.optimizers import Schedule


@dataclass(frozen=True)
class Cosine:
    """Half a cosine from ``peak`` down to ``final`` over ``steps`` steps, and ``final`` after."""

    peak: float
    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        checks.number("Cosine peak", self.peak, above=0)
        checks.whole("Cosine steps", self.steps, most=2**62)
        checks.number("Cosine final", self.final, least=0)

    def __call__(self, step: int) -> float:
        height = (1 + math.cos(math.pi * min(step / self.steps, 1))) / 2
        return self.final + (self.peak - self.final) * height


@dataclass(frozen=True)
class StepDecay:
    """``lr``, multiplied by ``factor`` after every ``every`` steps."""

    lr: float
    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        checks.number("StepDecay lr", self.lr, above=0)
        checks.whole("StepDecay every", self.every)
        checks.number("StepDecay factor", self.factor, above=0, most=1)

    def __call__(self, step: int) -> float:
        return self.lr * self.factor ** (step // self.every)


@dataclass(frozen=True)
class Warmup:
    """``lr``, a number or a schedule, times a ramp that reaches 1 after ``steps`` steps."""

    lr: float | Schedule
    steps: int

    def __post_init__(self) -> None:
        if not callable(self.lr):
            checks.number("Warmup lr", self.lr, above=0)
        checks.whole("Warmup steps", self.steps, least=0)

    def __call__(self, step: int) -> float:
        rate = self.lr(step) if callable(self.lr) else self.lr
        return rate * (step + 1) / self.steps if step < self.steps else rate
