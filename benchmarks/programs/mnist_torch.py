"""Eager PyTorch: a run this short does not repay compiling."""

from math import ceil

import torch
from torch import nn

from benchmarks.programs.mnist_recipe import MLP, rates, read_mnist
from benchmarks.runners.with_torch import build
from benchmarks.workloads import MOMENTUM


def main() -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    x, y, test_x, test_y = map(torch.from_numpy, read_mnist())
    model = build(MLP, channels_last=False)
    for layer in model:
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
    optimizer = torch.optim.SGD(model.parameters(), momentum=MOMENTUM, fused=True)
    for epoch_rates in rates(ceil(len(x) / MLP.batch_size)).tolist():
        model.train()
        batches = torch.randperm(len(x)).split(MLP.batch_size)
        for rows, rate in zip(batches, epoch_rates, strict=True):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x.index_select(0, rows) / 255), y[rows])
            loss.backward()
            optimizer.step()
        model.eval()
        with torch.inference_mode():
            classes = torch.cat([model(part / 255).argmax(1) for part in test_x.split(1000)])
        print(f"loss {loss.item():.4f}, test accuracy: {(classes == test_y).float().mean():.4f}")
    torch.save(model.state_dict(), "mnist.pt")


if __name__ == "__main__":
    main()
