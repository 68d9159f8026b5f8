"""A traced formula: a list of primitive steps, which is plain, hashable data."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gmat.errors import InputError
from gmat.formula.expression import ARITY, REDUCTIONS, Expression, as_expression

# ("input", position), ("constant", value), or a primitive and the earlier steps that it takes.
Step = tuple[Any, ...]


@dataclass(frozen=True)
class Formula:
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def evaluate(self, inputs: Sequence[Any], primitive: Callable[..., Any]) -> list[Any]:
        """The outputs, where ``primitive(op, *arguments)`` carries out each step."""
        values: list[Any] = []
        for op, *arguments in self.steps:
            if op == "input":
                values.append(inputs[arguments[0]])
            elif op == "constant":
                values.append(primitive(op, arguments[0]))
            else:
                values.append(primitive(op, *(values[i] for i in arguments)))
        return [values[i] for i in self.outputs]

    def __call__(self, *inputs: Any) -> list[Expression]:
        """Use this formula inside another one that is being traced."""
        return self.evaluate(inputs, build)

    @property
    def inputs_used(self) -> list[int]:
        return sorted(step[1] for step in self.steps if step[0] == "input")

    @property
    def reductions(self) -> list[int]:
        return [i for i, step in enumerate(self.steps) if step[0] in REDUCTIONS]

    def passes(self) -> list[list[int]]:
        """The reductions in rounds, each of which needs only the rounds before it."""
        needed: list[int] = []  # for each step, how many rounds it waits for
        for step in self.steps:
            before = max((needed[i] for i in _arguments(step)), default=0)
            needed.append(before + (step[0] in REDUCTIONS))
        return [[i for i in self.reductions if needed[i] == n + 1] for n in range(max(needed))]

    def loop_body(self, wanted: Iterable[int]) -> list[int]:
        """The steps that one pass along a row needs for ``wanted``, the reductions being known."""
        needed = set(wanted)
        body = []
        for i in reversed(range(len(self.steps))):
            if i in needed and self.steps[i][0] not in REDUCTIONS:
                body.append(i)
                needed.update(_arguments(self.steps[i]))
        return body[::-1]

    def varies_along_row(self, output: int, varying_inputs: Collection[int]) -> bool:
        body = (self.steps[i] for i in self.loop_body([output]))
        return any(step[0] == "input" and step[1] in varying_inputs for step in body)


def _arguments(step: Step) -> Step:
    return () if step[0] in ("input", "constant") else step[1:]


def build(op: str, *arguments: Any) -> Expression:
    """The primitive that makes expressions."""
    return as_expression(arguments[0]) if op == "constant" else Expression(op, *arguments)


def trace(function: Callable[..., Any], inputs: int) -> Formula:
    """Trace a function of ``inputs`` numbers that returns one number or several."""
    results = function(*(Expression("input", value=i) for i in range(inputs)))
    outputs = [as_expression(r) for r in (results if type(results) in (tuple, list) else [results])]
    steps: dict[Step, int] = {}  # equal steps are kept once
    number: dict[int, int] = {}
    pending = outputs[::-1]
    while pending:  # no recursion: a high derivative nests deeper than Python's stack
        node = pending[-1]
        if waiting := [a for a in node.arguments if id(a) not in number]:
            pending += waiting[::-1]
            continue
        arguments: list[Any] = [number[id(a)] for a in node.arguments]
        step = (node.op, *(arguments or [node.value]))
        number[id(pending.pop())] = steps.setdefault(step, len(steps))
    return Formula(tuple(steps), tuple(number[id(output)] for output in outputs))


def from_steps(steps: Any) -> Formula:
    """The formula of one input whose last step is its output, from steps that nobody checked."""

    def is_valid(position: int, step: Any) -> bool:
        match step:
            case ("input", int(0)) | ("constant", float()):
                return True
            case (str(op), *arguments) if ARITY.get(op) == len(arguments):
                return all(type(a) is int and 0 <= a < position for a in arguments)
        return False

    if not (
        isinstance(steps, tuple | list) and steps and all(map(is_valid, range(1 << 30), steps))
    ):
        raise InputError(f"expected a function of one number but got {steps!r:.80}")
    return Formula(tuple(map(tuple, steps)), (len(steps) - 1,))
