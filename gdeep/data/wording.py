"""Lists, counts and facts as people read them."""

from collections.abc import Iterable, Mapping
from typing import Any


def listed(names: Iterable[Any], most: int = 8) -> str:
    """Some names for a message."""
    every = [f"{name!r:.50}" for name in names]
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def flattened(facts: Mapping[Any, Any]) -> dict[str, str]:
    """Nested facts as text, each under the names that lead to it."""
    lines: dict[str, str] = {}
    for name, value in facts.items():
        if isinstance(value, Mapping):
            lines |= {f"{name} {inner}": text for inner, text in flattened(value).items()}
        else:
            lines[str(name)] = f"{value:.6g}" if isinstance(value, float) else str(value)
    return lines
