"""Fusing and reordering must change nothing: random programs, against the plain reference."""

import numpy as np
import pytest

import gmat
from gmat import backends
from gmat.formula.functions import row_sum
from gmat.graph import ops, rewrite
from gmat.graph.cache import ProgramCache
from gmat.graph.instructions import Product
from gmat.graph.tensor import Graph
from gmat.reference.program import Program

SIZE = 12


class FusingReference(backends.Backend):
    """The rewrites alone, with no kernel to compile."""

    def program(self, graph, workspace):
        graph.instructions = rewrite.fuse(rewrite.prune(graph.instructions))
        return Program(self, graph, workspace)


def record_random(graph, seed, stored):
    rng = np.random.default_rng(seed)
    lasting = [graph.stored(array) for array in stored]
    values = list(lasting)
    for _ in range(14):
        a, b = (values[-1 - min(rng.geometric(0.5) - 1, len(values) - 1)] for _ in range(2))
        target = lasting[rng.integers(len(lasting))]
        match rng.integers(7):
            case 0:
                values.append(ops.matmul(a, ops.transposed(target)))
            case 1:
                values.append(ops.apply(lambda a, b: gmat.tanh(a) - b, a, b))
            case 2:
                values.append(ops.apply(lambda a, sums: a + sums / 9, a, ops.column_sums(b)))
            case 3:
                values.append(ops.apply(lambda a, s: a - s / 9, a, ops.apply(row_sum, b)))
            case 4:
                ops.apply(lambda a, t: gmat.tanh(a + t), a, target, out=target)
            case 5:
                ops.assign(target, a)
            case 6:
                values.append(
                    ops.apply(lambda a, t: a + t, a, target.part(5))
                    if rng.random() < 0.5
                    else target
                )
    ops.assign(lasting[0], values[-1])


def outcome(backend, seed):
    rng = np.random.default_rng(seed)
    stored = [backend.asarray(rng.uniform(-0.4, 0.4, (SIZE, SIZE)), np.float32) for _ in range(3)]
    ProgramCache(backend).get(seed, lambda graph: record_random(graph, seed, stored)).run(2)
    return [backend.to_numpy(array) for array in stored]


def test_fusion_changes_nothing():
    for seed in range(300):
        np.testing.assert_array_equal(
            outcome(FusingReference(), seed), outcome(backends.Backend(), seed)
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_active_backend_agrees(seed):
    expected = outcome(backends.Backend(), seed)
    np.testing.assert_allclose(outcome(backends.active(), seed), expected, rtol=1e-3, atol=1e-4)


def test_a_chain_after_a_product_becomes_one_instruction_and_dead_work_goes():
    graph = Graph(backends.Backend())
    x, out = graph.argument((4, 4), "f4"), graph.argument((4, 4), "f4")
    ops.matmul(x, ops.transposed(x))
    y = ops.apply(lambda y, bias: y + bias, ops.matmul(x, x), graph.argument((4,), "f4"))
    ops.assign(out, ops.apply(lambda y: gmat.maximum(y, 0), y))
    (only,) = rewrite.fuse(rewrite.prune(graph.instructions))
    assert isinstance(only, Product)
    assert only.writes == [out]
