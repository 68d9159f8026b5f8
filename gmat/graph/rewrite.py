"""Rewrites that change nothing beyond rounding: drop what is unused, fuse, and order in phases."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from gmat.formula.traced import trace
from gmat.graph.instructions import HostCall, Instruction, Map, Operand, Product, grid_of
from gmat.graph.tensor import Buffer, Tensor

# Past this a fused kernel runs out of registers and takes long to compile.
_MOST_OPERANDS = 16

_Some = TypeVar("_Some", bound=Instruction)


def _overlap(some: Iterable[Tensor], others: Sequence[Tensor]) -> bool:
    return any(a.buffer is b.buffer and a.overlaps(b) for a in some for b in others)


class Access(Protocol):
    @property
    def reads(self) -> list[Tensor]: ...
    @property
    def writes(self) -> list[Tensor]: ...


def conflicts(later: Access, earlier: Access) -> list[Buffer]:
    """The buffers in which one of the two writes what the other reads or writes."""
    pairs = (later.reads + later.writes, earlier.writes), (later.writes, earlier.reads)
    return [
        a.buffer
        for some, others in pairs
        for b in others
        for a in some
        if a.buffer is b.buffer and a.overlaps(b)
    ]


def _must_follow(later: Instruction, earlier: Instruction) -> bool:
    are_host_calls = isinstance(later, HostCall) and isinstance(earlier, HostCall)
    return are_host_calls or bool(conflicts(later, earlier))


def _with_map(instruction: Map | Product, new: Map) -> Map | Product:
    return replace(instruction, finish=new) if isinstance(instruction, Product) else new


def prune(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Drop the results that nothing reads, and then the operands and instructions left idle."""
    read: set[Buffer] = set()
    kept: list[Instruction] = []
    for instruction in reversed(instructions):
        if not isinstance(instruction, HostCall):
            wanted = [
                i
                for i, tensor in enumerate(instruction.writes)
                if tensor.size and (tensor.buffer in read or not tensor.buffer.is_scratch)
            ]
            if not wanted:
                continue
            instruction = _with_map(instruction, _keep_outputs(grid_of(instruction), wanted))
        read.update(tensor.buffer for tensor in instruction.reads)
        kept.append(instruction)
    return kept[::-1]


def _keep_outputs(old: Map, wanted: list[int]) -> Map:
    if len(wanted) == len(old.outputs) and len(old.formula.inputs_used) == len(old.operands):
        return old
    cut = replace(old.formula, outputs=tuple(old.formula.outputs[i] for i in wanted))
    used = trace(cut, len(old.operands)).inputs_used

    def on_used(*inputs: Any) -> Any:
        by_position = dict(zip(used, inputs, strict=True))
        return cut(*(by_position.get(i, 0) for i in range(len(old.operands))))

    return replace(
        old,
        formula=trace(on_used, len(used)),
        operands=tuple(old.operands[i] for i in used),
        outputs=tuple(old.outputs[i] for i in wanted),
    )


def fuse(
    instructions: Sequence[Instruction],
    apart: Callable[[Map | Product, Map], bool] = lambda *_: False,
) -> list[Instruction]:
    """Merge each map with those makers of its operands that can move down to it.

    A maker and a map for which ``apart`` holds are not merged.
    """
    done: list[Instruction] = []
    for instruction in instructions:
        for i in reversed(range(len(done))):
            if not isinstance(instruction, Map):
                break
            maker = done[i]
            if isinstance(maker, HostCall) or not _overlap(instruction.reads, maker.writes):
                continue
            if apart(maker, instruction) or any(_must_follow(b, maker) for b in done[i + 1 :]):
                continue
            if merged := _merge(maker, instruction):
                instruction = merged
                del done[i]
        done.append(instruction)
    return [_as_one_row(i) if isinstance(i, Map) and i.is_flat else i for i in prune(done)]


def _as_one_row(flat: Map) -> Map:
    # Short rows would leave most of a vector idle.
    return replace(flat, rows=1, columns=flat.rows * flat.columns)


def _merge(maker: Map | Product, second: Map) -> Map | Product | None:
    first = grid_of(maker)
    grid = second if first.is_flat else first
    fits = (
        first.dtype == second.dtype
        and first.rows * first.columns == second.rows * second.columns
        and (first.columns == second.columns or first.is_flat or second.is_flat)
        # A product is finished a tile at a time, and never sees a whole row.
        and not (isinstance(maker, Product) and second.formula.reductions)
        and not _overlap(second.writes, maker.reads + maker.writes)
    )
    if not fits:
        return None
    made: dict[Operand, int] = {}  # operands of the second that are outputs of the first
    for operand in second.operands:
        for i, output in enumerate(first.outputs):
            if not _overlap(operand.tensors, [output.tensor]):
                continue
            if not (
                operand.kind == output.kind
                and output.tensor.same_memory(operand.tensors[0])
                and output.tensor.dtype == first.dtype
            ):
                return None
            made[operand] = i
    operands = tuple(dict.fromkeys(o for o in first.operands + second.operands if o not in made))
    if len(operands) > _MOST_OPERANDS or any(o in made for o in first.operands):
        return None

    def both(*inputs: Any) -> Any:
        value = dict(zip(operands, inputs, strict=True))
        results = first.formula(*(value[o] for o in first.operands))
        value.update({operand: results[i] for operand, i in made.items()})
        return results + second.formula(*(value[o] for o in second.operands))

    outputs = first.outputs + second.outputs
    formula = trace(both, len(operands))
    return _with_map(maker, replace(grid, formula=formula, operands=operands, outputs=outputs))


def phases(instructions: Sequence[_Some]) -> list[list[_Some]]:
    """Group the instructions so that those of one phase can run at the same time."""
    grouped: list[list[_Some]] = []
    for instruction in instructions:
        level = len(grouped)
        while level and not any(_must_follow(instruction, other) for other in grouped[level - 1]):
            level -= 1
        if level == len(grouped):
            grouped.append([])
        grouped[level].append(instruction)
    return grouped
