"""The two calls that CuPy does not offer: an overlapping launch, and cuBLAS during a capture."""

import ctypes
import functools
import sys
import threading
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gmat.cuda.tiles import THREADS
from gmat.errors import BackendError
from gmat.graph.instructions import Product

_PROGRAMMATIC_STREAM_SERIALIZATION = 6
_CUBLAS_OUT_OF_MEMORY = 3
_CUBLAS_WORKSPACE_BYTES = 32 << 20


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


# A CUlaunchAttribute: its id, padding, and 64 bytes of value.
_OVERLAP = (c_int * 18)(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, 1)


@functools.cache
def _driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def launch(kernel: Any, blocks: int, words: NDArray[np.int64], stream: Any, overlap: bool) -> None:
    """With ``overlap``, see ``wait_for_earlier_kernels``."""
    config = _LaunchConfig(
        (blocks, 1, 1), (THREADS, 1, 1), 0, stream.ptr, ctypes.addressof(_OVERLAP), overlap
    )
    arguments = (c_void_p * 1)(words.ctypes.data)
    if status := _driver().cuLaunchKernelEx(byref(config), c_void_p(kernel.ptr), arguments, None):
        raise cupy.cuda.driver.CUDADriverError(status)


class Blas(threading.local):
    """A cuBLAS handle for each thread, in its default mode: float32 throughout, no TF32."""

    _handle: c_void_p | None = None

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._library, name)(*arguments)
        if status == _CUBLAS_OUT_OF_MEMORY:
            raise MemoryError(name)
        if status:
            raise BackendError(f"{name} failed with status {status}")

    def multiply(self, product: Product, left: int, right: int, out: int, stream: Any) -> None:
        """Queue ``out = left @ right``, given their addresses."""
        if self._handle is None:
            from cuda.pathfinder import load_nvidia_dynamic_lib  # type: ignore[import-untyped,import-not-found,unused-ignore]

            self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
            self._workspace = cupy.empty(_CUBLAS_WORKSPACE_BYTES, np.uint8)
            handle = c_void_p()
            self._call("cublasCreate_v2", byref(handle))
            self._handle = handle
        self._call("cublasSetStream_v2", self._handle, c_void_p(stream.ptr))
        # After the stream, which resets it. Without one, cuBLAS would allocate during a capture.
        workspace = c_void_p(self._workspace.data.ptr), c_size_t(self._workspace.size)
        self._call("cublasSetWorkspace_v2", self._handle, *workspace)
        # cuBLAS is column-major, so it is asked for the transpose: right.T @ left.T.
        a, b, rows, columns = (
            product.right,
            product.left,
            product.left.shape[0],
            product.right.shape[1],
        )
        self._call(
            "cublasSgemm_v2",
            self._handle,
            *(int(a.transposed), int(b.transposed), columns, rows, product.depth),
            *(byref(c_float(1)), c_void_p(right), a.columns, c_void_p(left), b.columns),
            *(byref(c_float(0)), c_void_p(out), columns),
        )
