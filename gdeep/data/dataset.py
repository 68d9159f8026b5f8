"""Inputs with their targets."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Dataset:
    x: Any
    y: Any
