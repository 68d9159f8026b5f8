"""What a compiled map kernel depends on, and the 64-bit words that carry all the rest to it.

The words are the number of columns, then each operand's, then each output's address. So a new
size, rate or address compiles nothing.
"""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmat.formula.traced import Formula, build, trace
from gmat.graph.instructions import Kind, Map, Operand
from gmat.graph.tensor import Tensor

Word = int | Tensor  # a tensor stands for its address


@dataclass(frozen=True)
class Slot:
    """An operand or an output, as a kernel sees it."""

    kind: Kind
    dtype: str
    word: int  # where its words begin


@dataclass(frozen=True)
class Signature:
    formula: Formula
    operands: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    dtype: str


def _bits(value: float, dtype: np.dtype[Any]) -> int:
    with np.errstate(over="ignore"):
        raw = dtype.type(value).tobytes()
    return int(struct.unpack("q", raw.ljust(8, b"\0"))[0])


def signature(instruction: Map) -> tuple[Signature, list[Word]]:
    # 0 and 1 stay in the code, where the compiler can fold a comparison that uses them.
    steps = instruction.formula.steps
    constants = [step[1] for step in steps if step[0] == "constant" and step[1] not in (0, 1)]
    operands = instruction.operands + tuple(Operand(Kind.CONSTANT, numbers=(c,)) for c in constants)

    def with_constants_as_inputs(*inputs: Any) -> Any:
        lifted = iter(inputs[len(instruction.operands) :])

        def primitive(op: str, *arguments: Any) -> Any:
            is_lifted = op == "constant" and arguments[0] not in (0, 1)
            return next(lifted) if is_lifted else build(op, *arguments)

        return instruction.formula.evaluate(inputs, primitive)

    words: list[Word] = [instruction.columns]

    def slot(kind: Kind, tensors: list[Tensor], numbers: tuple[float, ...] = ()) -> Slot:
        made = Slot(kind, (tensors[0].dtype if tensors else instruction.dtype).name, len(words))
        words.extend(tensors)
        words.extend(
            _bits(n, instruction.dtype) if kind == Kind.CONSTANT else int(n) for n in numbers
        )
        return made

    return Signature(
        trace(with_constants_as_inputs, len(operands)),
        tuple(slot(o.kind, o.tensors, o.numbers) for o in operands),
        tuple(slot(o.kind, [o.tensor]) for o in instruction.outputs),
        instruction.dtype.name,
    ), words
