"""ONNX Runtime on the model that gdeep exports."""

from collections.abc import Callable

import onnxruntime

import gmat
from benchmarks.runners import Job
from benchmarks.runners.with_gdeep import build
from gdeep.export import to_onnx


class Runner:
    def __init__(self, job: Job, one_thread: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if one_thread else gmat.usable_cores()
        graph = to_onnx(build(job.workload, rescale=False)).SerializeToString()
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.about = f"ONNX Runtime {onnxruntime.__version__}"

    def predictor(self) -> Callable:
        return lambda x: self.session.run(["output"], {"input": x})[0]
