"""The kernel of a map, written out as Numba source from its signature.

For each row it makes one pass for each round of reductions and one for the outputs. A pass
recomputes what it needs, and LLVM lifts whatever does not vary out of the loops.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from gmat.cpu.kernels import lanewise, machine, vectors
from gmat.cpu.layout import STRIP
from gmat.cpu.target import VECTOR_BYTES
from gmat.formula import series
from gmat.formula.traced import Formula, trace
from gmat.formula.traced import build as build_expression
from gmat.graph.instructions import Kind
from gmat.graph.signature import Signature, Slot
from gmat.noise import SALT_STRIDE

_ROWS_AHEAD = 6
_REDUCTIONS = {"row_sum": ("add", "0.0"), "row_max": ("maximum", "-inf")}


def _as_arithmetic(signature: Signature) -> Formula:
    bits = int(signature.dtype.removeprefix("float"))

    def primitive(op: str, *arguments: Any) -> Any:
        if op in series.FUNCTIONS:
            return getattr(series, op)(*arguments, bits, primitive)
        return build_expression(op, *arguments)

    return trace(lambda *xs: signature.formula.evaluate(xs, primitive), len(signature.operands))


def _indent(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


class _Writer:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.formula = _as_arithmetic(signature)
        self.names: dict[str, Any] = {
            **vars(machine),
            **vars(vectors),
            **vars(lanewise),
            **lanewise.PRIMITIVES,
            "numba": numba,
            "inf": math.inf,
            "nan": math.nan,
            "real": getattr(numba, signature.dtype),
            "W": VECTOR_BYTES * 8 // int(signature.dtype.removeprefix("float")),
        }
        self.once = ["words = pointer(words_at, numba.int64)", "columns = words[0]"]
        self.each_row: list[str] = []
        self.readers = [self._reader(slot) for slot in signature.operands]
        self.outputs = [self._pointer(slot) for slot in signature.outputs]

    def _convert(self, code: str, source: str, target: str) -> str:
        if source == target:
            return code
        name = f"{source}_to_{target}"
        self.names.setdefault(name, lanewise.converter(source, target))
        return f"{name}({code})"

    def _pointer(self, slot: Slot) -> str:
        name = f"p{slot.word}"
        self.once.append(f"{name} = pointer(words[{slot.word}], numba.{slot.dtype})")
        per_line = 64 // np.dtype(slot.dtype).itemsize
        if slot.kind == Kind.GATHERED:  # the processor cannot guess a data set's next row
            ahead = f"index{slot.word}[min(row + {_ROWS_AHEAD}, end_row - 1)] * columns"
            loop = f"for i in range(first_column, min(end_column, {32 * per_line}), {per_line}):"
            self.each_row += [
                f"if columns > {2 * STRIP}:",
                *_indent([loop, f"    prefetch({name}, {ahead} + i)"]),
            ]
        return name

    def _reader(self, slot: Slot) -> Callable[[bool], str]:
        """Prepare an operand. The result gives the code for its value, in a whole vector or not."""
        w, real = slot.word, self.signature.dtype

        def from_memory(p: str, index: str) -> Callable[[bool], str]:
            whole, ragged = f"load({p}, {index}, W)", f"load_first({p}, {index}, left, W)"
            return lambda is_whole: self._convert(whole if is_whole else ragged, slot.dtype, real)

        def hoisted(lines: list[str], code: str) -> Callable[[bool], str]:
            lines.append(f"h{w} = {self._convert(code, slot.dtype, real)}")
            return lambda _: f"h{w}"

        match slot.kind:
            case Kind.PRODUCT:
                self.once.append("sums = pointer(scratch_at, real)")
                self.once.append("stride = padded(end_column - first_column)")
                return lambda _: "load(sums, (row - first_row) * stride + column - first_column, W)"
            case Kind.COLUMN_INDEX:
                return lambda _: self._convert("count_from(column, W)", "int32", real)
            case Kind.CONSTANT:
                return hoisted(self.once, f"broadcast(pointer(words_at + {8 * w}, real), 0, W)")
        p = self._pointer(slot)
        match slot.kind:
            case Kind.SCALAR:
                return hoisted(self.once, f"broadcast({p}, 0, W)")
            case Kind.ROW:
                return hoisted(self.each_row, f"broadcast({p}, row, W)")
            case Kind.COLUMN:
                return from_memory(p, "column")
            case Kind.NOISE:
                self.once.append(f"start{w} = {p}[0] + {p}[2] * words[{w + 2}]")
                self.once.append(f"key{w} = {p}[1] + words[{w + 1}] * {SALT_STRIDE}")
                place = f"numba.int64(start{w}) + row * columns + column"
                code = f"uniform(count_from({place}, W), key{w})"
                return lambda _: self._convert(code, "float32", real)
            case Kind.GATHERED:
                self.once.append(f"index{w} = pointer(words[{w + 1}], numba.int32)")
                self.each_row.append(f"start{w} = index{w}[row] * columns")
                read = from_memory(p, f"start{w} + column")
                return lambda whole: f"{read(whole)} if start{w} >= 0 else constant(0.0, real, W)"
        return from_memory(p, "row * columns + column")

    def _steps(self, wanted: list[int], is_whole: bool) -> list[str]:
        lines = []
        for i in self.formula.loop_body(wanted):
            op, *arguments = self.formula.steps[i]
            if op == "input":
                code = self.readers[arguments[0]](is_whole)
            elif op == "constant":
                code = f"constant({float(arguments[0])!r}, real, W)"
            else:
                code = f"{op}({', '.join(f'v{a}' for a in arguments)})"
            lines.append(f"v{i} = {code}")
        return lines

    def _pass(self, wanted: list[int], use: Callable[[bool], list[str]]) -> list[str]:
        return [
            "column = first_column",
            "while column + W <= end_column:",
            *_indent([*self._steps(wanted, True), *use(True), "column += W"]),
            "left = end_column - column",
            "if left:",
            *_indent([*self._steps(wanted, False), *use(False), "pass"]),
        ]

    def _reduce(self, together: list[int]) -> list[str]:
        steps: list[tuple[Any, ...]] = [(i, *self.formula.steps[i]) for i in together]

        def use(is_whole: bool) -> list[str]:
            line = "r{0} = {1}" if is_whole else "r{0} = first_else(left, {1}, r{0})"
            return [line.format(i, f"{_REDUCTIONS[op][0]}(r{i}, v{x})") for i, op, x in steps]

        return [
            *(f"r{i} = constant({_REDUCTIONS[op][1]}, real, W)" for i, op, _ in steps),
            *self._pass([x for _, _, x in steps], use),
            *(f"v{i} = {op}(r{i})" for i, op, _ in steps),
        ]

    def _write(self) -> list[str]:
        elements: list[tuple[str, int, str]] = []
        per_row: list[str] = []
        for p, slot, i in zip(
            self.outputs, self.signature.outputs, self.formula.outputs, strict=True
        ):
            value = self._convert(f"v{i}", self.signature.dtype, slot.dtype)
            if slot.kind == Kind.ROW:
                per_row += [*self._steps([i], True), f"store_first({p}, row, 1, {value})"]
            else:
                elements.append((p, i, value))

        def use(is_whole: bool) -> list[str]:
            call = "store({}, {}, {})" if is_whole else "store_first({}, {}, left, {})"
            return [call.format(p, "row * columns + column", value) for p, _, value in elements]

        return per_row + (self._pass([i for _, i, _ in elements], use) if elements else [])

    def source(self) -> str:
        passes = [line for some in self.formula.passes() for line in self._reduce(some)]
        loop = [
            "for row in range(first_row, end_row):",
            *_indent(self.each_row + passes + self._write()),
        ]
        head = "def kernel(words_at, first_row, end_row, first_column, end_column, scratch_at):"
        return "\n".join([head, *_indent(self.once + loop)])


def build(signature: Signature) -> Callable[..., None]:
    writer = _Writer(signature)
    # The source holds only names from this module and numbers, never text from a formula.
    exec(writer.source(), writer.names)
    kernel: Callable[..., None] = writer.names["kernel"]
    return kernel
