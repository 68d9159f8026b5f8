"""Prints the machine's float32 GFLOP/s: chains of multiply-adds in registers, on every core."""

import timeit
from concurrent.futures import ThreadPoolExecutor

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

import gmat
from gmat.cpu.target import VECTOR_BYTES

_LANES = max(8, VECTOR_BYTES // 4)
_CHAINS = 12  # enough to hide the latency, few enough for 16 registers
_TURNS = 10_000_000


@intrinsic
def _chains(_, turns):
    def emit(context, builder, signature, arguments):
        vector = ir.VectorType(ir.FloatType(), _LANES)
        kind = ir.FunctionType(vector, [vector] * 3)
        fma = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{_LANES}f32")
        half = vector([0.5] * _LANES)
        starts = (vector([float(2 + i + lane) for lane in range(_LANES)]) for i in range(_CHAINS))
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range(builder, arguments[0]):
            for each in sums:
                builder.store(builder.call(fma, [builder.load(each), half, half]), each)
        # Every lane is used, or the compiler would drop it.
        total = ir.FloatType()(0)
        for each in sums:
            for lane in map(ir.IntType(32), range(_LANES)):
                total = builder.fadd(total, builder.extract_element(builder.load(each), lane))
        return total

    return types.float32(types.int64), emit


@njit(nogil=True)
def _spin(turns):
    return _chains(turns)


if __name__ == "__main__":
    cores = gmat.usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        times = timeit.repeat(lambda: list(pool.map(_spin, [_TURNS] * cores)), number=1, repeat=40)
    print(2 * _LANES * _CHAINS * _TURNS * cores / min(times) / 1e9)
