"""PyTorch: eager or compiled, launched step by step or as a CUDA graph, alone or under DDP."""

import os
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from benchmarks.runners import Job
from benchmarks.workloads import LOSS_ROWS, MOMENTUM, Workload


class Runner:
    def __init__(
        self,
        job: Job,
        compiled: bool = False,
        graph: bool = False,
        channels_last: bool = False,
        precision: str = "float32",
    ) -> None:
        torch.manual_seed(job.rank)
        torch.set_flush_denormal(True)
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.on_gpu = job.device == "cuda"

        self.x = torch.from_numpy(job.scaled_x()).to(job.device)
        self.y = torch.from_numpy(job.y).long().to(job.device)
        self.channels_last = channels_last
        self.convolves = job.workload.has("Conv2D")
        self.compiled = compiled
        self.model = build(job.workload, channels_last).to(job.device)
        self.network = distribute(self.model, job) if job.ranks > 1 else self.model
        params, rate = self.model.parameters(), job.workload.learning_rate
        if job.workload.optimizer == "adam":
            self.optimizer = torch.optim.Adam(params, rate, fused=True)
        else:
            self.optimizer = torch.optim.SGD(params, rate, MOMENTUM, fused=True)
        self.batch_loss, self.loss_of = self._batch_loss, self._loss_of
        if compiled:
            self.batch_loss = torch.compile(self._batch_loss, dynamic=False, fullgraph=True)
            self.loss_of = torch.compile(self._loss_of, dynamic=False, fullgraph=True)
        if precision == "bf16":
            # A CUDA graph cannot record the cache of cast weights, and each is used only once.
            autocast = torch.autocast(job.device, torch.bfloat16, cache_enabled=False)
            self.batch_loss, self.loss_of = autocast(self.batch_loss), autocast(self.loss_of)

        # The batches are views of one buffer, so a recorded graph sees each new shuffle.
        self.shuffler = torch.Generator(job.device).manual_seed(0)
        self.order = torch.arange(len(self.x), device=job.device)
        self.batches = [
            batch.tensor_split(job.ranks)[job.rank]
            for batch in self.order.split(job.workload.batch_size)
        ]
        self.graph = self._record() if graph else None

        self.about = f"PyTorch {torch.__version__}"
        if self.on_gpu:
            cudnn = torch.backends.cudnn.version()
            self.about += f" (cuDNN {cudnn}) on {torch.cuda.get_device_name()}"

    def epoch(self) -> None:
        torch.randperm(len(self.order), generator=self.shuffler, out=self.order)
        if self.graph is None:
            self._train(self.batches)
        else:
            self.graph.replay()
        if self.on_gpu:
            torch.cuda.synchronize()

    @torch.no_grad()
    def loss(self) -> float:
        torch.backends.cudnn.benchmark = False  # not worth it for a shape that is used once
        self.model.eval()
        logits = self.model(self._channels_second(self.x[:LOSS_ROWS]))
        return nn.functional.cross_entropy(logits, self.y[:LOSS_ROWS]).item()

    def step(self, x: np.ndarray, y: np.ndarray) -> float:
        self.optimizer.zero_grad()
        loss = self.loss_of(torch.from_numpy(x), torch.from_numpy(y))
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def predictor(self) -> Callable:
        model = nn.Sequential(*(each for each in self.model if not isinstance(each, nn.Dropout)))
        model.eval()
        if self.compiled:
            model = torch.compile(model, dynamic=False, options={"freezing": True})

        @torch.inference_mode()
        def predict(x: np.ndarray) -> np.ndarray:
            return model(self._channels_second(torch.from_numpy(x))).numpy()

        return predict

    def _channels_second(self, x: torch.Tensor) -> torch.Tensor:
        if self.channels_last:
            return x.permute(0, 3, 1, 2)
        return x.view(len(x), 1, *x.shape[1:3]) if self.convolves else x

    def _loss_of(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(self.network(self._channels_second(x)), y)

    def _batch_loss(self, rows: torch.Tensor) -> torch.Tensor:
        return self._loss_of(self.x.index_select(0, rows), self.y.index_select(0, rows))

    def _train(self, batches: list[torch.Tensor]) -> None:
        for rows in batches:
            self.optimizer.zero_grad()
            self.batch_loss(rows).backward()
            self.optimizer.step()

    def _record(self) -> "torch.cuda.CUDAGraph":
        """Records all steps of an epoch in one graph, which spares a launch for each."""
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            # Compiling, autotuning and making the momentum buffers must precede the capture.
            self._train(self.batches[:3])
        torch.cuda.synchronize()
        self.optimizer.zero_grad()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self._train(self.batches)
        return graph


class FlattenChannelsLast(nn.Module):
    """A view where `nn.Flatten` would copy."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def build(workload: Workload, channels_last: bool) -> nn.Module:
    weights = map(torch.from_numpy, workload.initial_weights())

    def loaded(module: nn.Module, weight: torch.Tensor) -> nn.Module:
        module.load_state_dict({"weight": weight, "bias": next(weights)})
        return module

    shapes = workload.shapes()

    def module(index: int, layer: tuple) -> nn.Module:
        is_image, width = len(shapes[index]) == 3, shapes[index][-1]
        match layer:
            case ("Dense", _):
                weight = next(weights)
                if index and workload.layers[index - 1] == ("Flatten",) and not channels_last:
                    weight = weight.unflatten(0, shapes[index - 1]).movedim(2, 0).flatten(0, 2)
                return loaded(nn.Linear(*weight.shape), weight.T)
            case ("Conv2D", filters, size, stride, padding):
                weight = next(weights).permute(3, 2, 0, 1)
                border = size // 2 if padding == "same" else 0
                return loaded(nn.Conv2d(weight.shape[1], filters, size, stride, border), weight)
            case ("ReLU",):
                return nn.ReLU(inplace=True)
            case ("GELU",):
                return nn.GELU()
            case ("LayerNorm",):
                return loaded((ChannelNorm if is_image else nn.LayerNorm)(width), next(weights))
            case ("BatchNorm",):
                for _ in range(4):  # they are PyTorch's own starting values
                    next(weights)
                return (nn.BatchNorm2d if is_image else nn.BatchNorm1d)(width)
            case ("Dropout", rate):
                return nn.Dropout(rate)
            case ("MaxPool2D", size):
                return nn.MaxPool2d(size)
            case ("AvgPool2D", size):
                return nn.AvgPool2d(size)
            case ("Flatten",):
                return FlattenChannelsLast() if channels_last else nn.Flatten()
        raise ValueError(f"no PyTorch form of {layer}")

    model = nn.Sequential(*(module(*each) for each in enumerate(workload.layers)))
    return model.to(memory_format=torch.channels_last) if channels_last else model


def distribute(model: nn.Module, job: Job) -> nn.Module:
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // job.ranks))
    if not torch.distributed.is_initialized():
        store = (job.folder / "store").as_uri()
        torch.distributed.init_process_group("gloo", store, rank=job.rank, world_size=job.ranks)
    return nn.parallel.DistributedDataParallel(
        model, gradient_as_bucket_view=True, static_graph=True
    )
