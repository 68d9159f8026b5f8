"""PyTorch: eager or compiled, launched step by step or as a CUDA graph, alone or under DDP."""

import os

import torch
from torch import nn

from benchmarks.runners import Job
from benchmarks.workloads import LEARNING_RATE, LOSS_ROWS, MOMENTUM, Workload


class Runner:
    def __init__(
        self, job: Job, compiled: bool = False, graph: bool = False, channels_last: bool = False
    ) -> None:
        torch.manual_seed(job.rank)
        torch.set_flush_denormal(True)
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.on_gpu = job.device == "cuda"

        x = torch.from_numpy(job.scaled_x()).to(job.device)
        self.x = x if channels_last else x.view(len(x), 1, *x.shape[1:3])
        self.y = torch.from_numpy(job.y).long().to(job.device)
        self.channels_last = channels_last
        self.model = build(job.workload, channels_last).to(job.device)
        self.network = distribute(self.model, job) if job.ranks > 1 else self.model
        self.optimizer = torch.optim.SGD(
            self.model.parameters(), LEARNING_RATE, MOMENTUM, fused=True
        )
        self.batch_loss = self._batch_loss
        if compiled:
            self.batch_loss = torch.compile(self._batch_loss, dynamic=False, fullgraph=True)

        # The batches are views of one buffer, so a recorded graph sees each new shuffle.
        self.shuffler = torch.Generator(job.device).manual_seed(0)
        self.order = torch.arange(len(x), device=job.device)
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

    def _channels_second(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 3, 1, 2) if self.channels_last else x

    def _batch_loss(self, rows: torch.Tensor) -> torch.Tensor:
        logits = self.network(self._channels_second(self.x.index_select(0, rows)))
        return nn.functional.cross_entropy(logits, self.y.index_select(0, rows))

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


def build(workload: Workload, channels_last: bool) -> nn.Module:
    weights = map(torch.from_numpy, workload.initial_weights())

    def loaded(module: nn.Module, weight: torch.Tensor) -> nn.Module:
        module.load_state_dict({"weight": weight, "bias": next(weights)})
        return module

    def module(layer: tuple) -> nn.Module:
        match layer:
            case ("Dense", _):
                weight = next(weights)
                return loaded(nn.Linear(*weight.shape), weight.T)
            case ("Conv2D", filters, size, stride, padding):
                weight = next(weights).permute(3, 2, 0, 1)
                border = size // 2 if padding == "same" else 0
                return loaded(nn.Conv2d(weight.shape[1], filters, size, stride, border), weight)
            case ("ReLU",):
                return nn.ReLU(inplace=True)
            case ("Dropout", rate):
                return nn.Dropout(rate)
            case ("MaxPool2D", size):
                return nn.MaxPool2d(size)
            case ("AvgPool2D", size):
                return nn.AvgPool2d(size)
            case ("Flatten",):
                return FlattenChannelsLast() if channels_last else nn.Flatten()
        raise ValueError(f"no PyTorch form of {layer}")

    model = nn.Sequential(*map(module, workload.layers))
    return model.to(memory_format=torch.channels_last) if channels_last else model


def distribute(model: nn.Module, job: Job) -> nn.Module:
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // job.ranks))
    store = (job.folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=job.rank, world_size=job.ranks)
    return nn.parallel.DistributedDataParallel(
        model, gradient_as_bucket_view=True, static_graph=True
    )
