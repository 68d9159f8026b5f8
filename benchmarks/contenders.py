"""Who is timed. Where the best setting of a peer depends on the machine, each is a contender."""

from dataclasses import dataclass, field, replace

from benchmarks.workloads import Workload

# Peers allocate in every step, and run much faster where glibc does not hand each block back.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


@dataclass(frozen=True)
class Contender:
    name: str
    library: str  # its runner is `runners/with_<library>.py`
    options: dict[str, object] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)

    def tuned_environment(self) -> dict[str, str]:
        return self.environment | ({} if self.library == "gdeep" else KEEP_FREED_MEMORY)


def contenders_for(workload: Workload, device: str, ranks: int) -> list[Contender]:
    on_gpu = device == "cuda"
    found = [Contender("gdeep", "gdeep", {}, {"GMAT_BACKEND": device})]
    if on_gpu:
        found.append(
            Contender("gdeep-host", "gdeep", {"host_data": True}, {"GMAT_BACKEND": device})
        )
    if ranks > 1:
        return found if on_gpu else found + _ddp(workload)
    if not on_gpu and not workload.has("Conv2D", "GELU", "BatchNorm", "LayerNorm"):
        found.append(Contender("numpy", "numpy"))
        if not workload.has("Dropout"):
            found.append(Contender("sklearn", "sklearn"))
    return found + _torch(workload, on_gpu) + _jax(workload, on_gpu)


def in_bf16(contenders: list[Contender]) -> list[Contender]:
    """Those that can, with bf16 factors and float32 weights and sums; and gdeep without."""
    able = [each for each in contenders if each.library in ("gdeep", "torch", "jax")]
    mixed = [replace(each, options=each.options | {"precision": "bf16"}) for each in able]
    return [*mixed, replace(contenders[0], name="gdeep-float32")]


def _in_each_layout(contender: Contender, workload: Workload) -> list[Contender]:
    if not workload.has("Conv2D"):
        return [contender]
    options = {**contender.options, "channels_last": True}
    return [contender, Contender(f"{contender.name}-nhwc", "torch", options, contender.environment)]


def _ddp(workload: Workload) -> list[Contender]:
    loopback = {"GLOO_SOCKET_IFNAME": "lo"}
    return _in_each_layout(Contender("torch-ddp", "torch", {}, loopback), workload)


def _torch(workload: Workload, on_gpu: bool) -> list[Contender]:
    # Many contenders compile at once beside a GPU, so none starts a pool of compilers.
    environment = {"TORCHINDUCTOR_COMPILE_THREADS": "1"} if on_gpu else {}
    launched = [
        Contender("torch-eager", "torch"),
        Contender("torch-compiled", "torch", {"compiled": True}, environment),
    ]
    if not on_gpu:
        return [each for one in launched for each in _in_each_layout(one, workload)]
    # Launches bound the two above on a GPU, so the layout matters only in a graph.
    recorded = [
        Contender("torch-graph", "torch", {"graph": True}),
        Contender("torch-compiled-graph", "torch", {"compiled": True, "graph": True}, environment),
    ]
    return launched + [each for one in recorded for each in _in_each_layout(one, workload)]


def _jax(workload: Workload, on_gpu: bool) -> list[Contender]:
    def jax(name: str, xla_flags: str = "", **options: object) -> Contender:
        environment = {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "XLA_FLAGS": xla_flags,
            "JAX_TRACEBACK_FILTERING": "off",  # so that a log ends with the error
        }
        return Contender(name, "jax", options, environment)

    found = [jax("jax-jit")]
    # On a CPU, XLA's convolutions are many times slower inside a loop, and threefry beats rbg.
    if on_gpu or not workload.has("Conv2D"):
        found.append(jax("jax-scan", scan=True))
    if on_gpu:
        # By default XLA records the loop's body as a CUDA graph; this records the loop as well.
        whole_loop = (
            "--xla_gpu_enable_command_buffer=FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE"
            " --xla_gpu_graph_min_graph_size=1"
        )
        found.append(jax("jax-scan-graph", whole_loop, scan=True, unroll=2))
        if workload.has("Dropout"):
            found.append(jax("jax-scan-rbg", scan=True, prng="unsafe_rbg"))
    return found
