"""Cutting a strand into pieces of so few samples that their activations stay in the cache."""

from dataclasses import replace
from itertools import pairwise

from gmat.cpu.partial_sums import rows_of, storing
from gmat.cpu.partition import Block, whole_block
from gmat.cpu.strands import Member, PartialSum, Strands
from gmat.graph.instructions import Map, Product
from gmat.graph.tensor import Buffer

_PIECE_BYTES = 512 << 10  # half of a level-2 cache


def _even_cuts(first: int, end: int, count: int) -> list[range]:
    edges = [first + (end - first) * i // count for i in range(count + 1)]
    return [range(*pair) for pair in pairwise(edges)]


def pieces(strands: Strands, strand: list[Member]) -> list[list[Block]]:
    """For each thread, the whole strand on each piece of its samples in turn."""
    if not strand:
        return []
    samples, private = strands.samples, _private_buffers(strands, strand)
    touched = {t.buffer for m in strand for t in m.reads + m.writes} & strands.batches
    # Each piece reads all the weights, so it should outweigh them.
    weights = [m.right for m in strand if isinstance(m, Product)]
    sums = [m.product.finish for m in strand if isinstance(m, PartialSum)]
    budget = max(_PIECE_BYTES, sum(16 * w.rows * w.columns for w in weights + sums))
    wanted = round(sum(buffer.nbytes for buffer in touched) / strands.parts / budget)
    parts: list[list[Block]] = []
    for part, share in enumerate(_even_cuts(0, samples, strands.parts)):
        parts.append([])
        for piece in _even_cuts(share.start, share.stop, min(len(share), max(1, wanted))):
            # What nothing outside the strand reads lies, for every piece, where the first's does.
            shifts = {b: (share.start - piece.start) * b.size // samples for b in private}
            for member in strand:
                if isinstance(member, PartialSum):
                    block = _sum_block(member, piece, samples, part, piece.start == share.start)
                else:
                    block = _block(member, piece, samples)
                parts[-1].append(replace(block, shifts=shifts))
    return parts


def _private_buffers(strands: Strands, strand: list[Member]) -> set[Buffer]:
    sums = [m.product for m in strand if isinstance(m, PartialSum)]
    outside = [i for i in strands.program if i not in strand and i not in sums]
    read_outside = {t.buffer for i in outside + [p.finish for p in sums] for t in i.reads}
    return {t.buffer for m in strand for t in m.writes if t.buffer.is_scratch} - read_outside


def _within(piece: range, samples: int, size: int) -> tuple[int, int]:
    return piece.start * size // samples, piece.stop * size // samples


def _block(instruction: Map | Product, piece: range, samples: int) -> Block:
    block = whole_block(instruction)
    block = replace(block, cost=block.cost * len(piece) / samples)
    if isinstance(instruction, Map) and instruction.is_flat:
        return replace(block, columns=_within(piece, samples, instruction.columns))
    return replace(block, rows=_within(piece, samples, block.rows[1]))


def _sum_block(member: PartialSum, piece: range, samples: int, part: int, is_first: bool) -> Block:
    product = member.product
    size = product.finish.rows * product.finish.columns
    finish = storing(product.finish, member.sums.part(part * size, (size,)), is_first)
    depth = _within(piece, samples, product.depth)
    left, right = rows_of(product.left, *depth), rows_of(product.right, *depth)
    return whole_block(replace(product, left=left, right=right, finish=finish))
