"""The GPU backend's memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gmat.cuda.native import Blas
from gmat.cuda.program import CudaProgram
from gmat.errors import BackendError
from gmat.graph.tensor import Array, Graph
from gmat.reference.backend import Backend
from gmat.reference.program import Program, Workspace

_VECTOR_BYTES = 16
_CUDA_OUT_OF_MEMORY = 2


class CudaBackend(Backend):
    name = "cuda"
    xp = cupy
    piece_bytes = 128 << 20

    def __init__(self, device: Any) -> None:
        # Each thread has its own current device, so every way in selects this one.
        self.device = device
        self.processors: int = self.device.attributes["MultiProcessorCount"]
        # CUDA 12.3 is the first to capture overlapping launches.
        is_recent = cupy.cuda.runtime.driverGetVersion() >= 12030
        self.overlaps: bool = is_recent and int(self.device.compute_capability) >= 90
        self.blas = Blas()

    def describe(self) -> dict[str, str]:
        name = cupy.cuda.runtime.getDeviceProperties(self.device.id)["name"].decode()
        return {"GPU": f"{name} (number {self.device.id})", "CuPy": cupy.__version__}

    def program(self, graph: Graph, workspace: Workspace) -> Program:
        return CudaProgram(self, graph, workspace)

    def empty(self, size: int, dtype: Any) -> Array:
        self.device.use()
        return cupy.empty(size, dtype)

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        self.device.use()
        if self.is_device_array(values):
            array = cupy.asarray(values, dtype, order="C")
            return array.copy() if array.data.ptr % _VECTOR_BYTES else array
        # Not cupy.asarray, which would pin a second copy of a whole data set.
        on_host = np.asarray(values, dtype, order="C")
        on_host = on_host.astype(on_host.dtype.newbyteorder("="), copy=False)
        array = cupy.empty(on_host.shape, on_host.dtype)
        array.set(on_host)
        return array

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return cupy.asnumpy(array) if self.is_device_array(array) else np.asarray(array)

    def is_device_array(self, values: Any) -> bool:
        return hasattr(values, "__cuda_array_interface__")

    def has_room_for(self, array: Array) -> bool:
        if self.is_device_array(array):
            return True
        self.device.use()
        pool = cupy.get_default_memory_pool()
        free = self.device.mem_info[0] + pool.free_bytes()
        if pool.get_limit():
            free = min(free, pool.get_limit() - pool.used_bytes())
        # The rest is for the step, and for ranks that share the card.
        return bool(array.nbytes <= free // 4)

    @contextmanager
    def memory_errors(self, remedy: str) -> Iterator[None]:
        runtime_errors = cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError
        try:
            yield
        except (MemoryError, *runtime_errors) as error:
            if getattr(error, "status", _CUDA_OUT_OF_MEMORY) != _CUDA_OUT_OF_MEMORY:
                raise
            raise BackendError(
                f"GPU {self.device.id} ran out of memory ({error}); {remedy}"
            ) from None
