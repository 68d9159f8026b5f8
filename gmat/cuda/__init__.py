"""The GPU backend: CuPy arrays, fused kernels, and steps replayed as CUDA graphs."""

from gmat import host
from gmat.errors import BackendError
from gmat.reference.backend import Backend

_OR_CPU = "or set GMAT_BACKEND=cpu"


def start() -> Backend:
    """The backend on this rank's GPU, or an error that says what is missing."""
    try:
        import cupy
    except ImportError as error:
        cause = " ".join(str(error).split())[:200]
        raise BackendError(
            f"the cuda backend needs CuPy, which cannot be imported ({cause}); in the checkout run "
            f'pip install ".[cuda13]" (".[cuda12]" for an older driver), {_OR_CPU}'
        ) from None
    try:
        device = cupy.cuda.Device(host.rank_on_host() % cupy.cuda.runtime.getDeviceCount())
        device.use()
    except RuntimeError as error:
        raise BackendError(
            f"the cuda backend found no GPU to use ({error}); check with nvidia-smi that there is "
            f"one, with a driver for this CuPy's CUDA, check CUDA_VISIBLE_DEVICES, {_OR_CPU}"
        ) from None
    from gmat.cuda.backend import CudaBackend

    return CudaBackend(device)
