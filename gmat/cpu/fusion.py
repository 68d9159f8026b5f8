"""Where merging two instructions would cost more than the pass over memory that it saves."""

from gmat.cpu.layout import LANES
from gmat.formula import series
from gmat.graph.instructions import Map, Product, grid_of


def _is_costly(instruction: Map) -> bool:
    return any(step[0] in series.FUNCTIONS for step in instruction.formula.steps)


def _is_narrow(instruction: Map) -> bool:
    columns = instruction.columns
    return not instruction.is_flat and columns <= 0.6 * (columns + -columns % LANES)


def is_faster_apart(maker: Map | Product, reader: Map) -> bool:
    first = grid_of(maker)
    if _is_costly(first) and reader.formula.reductions:  # each pass would work it out again
        return True
    # By itself, a flat map fills every lane.
    pairs = (first, reader), (reader, first)
    return any(a.is_flat and _is_costly(a) and _is_narrow(b) for a, b in pairs)
