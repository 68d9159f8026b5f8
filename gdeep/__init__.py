"""A fast data-parallel neural-network trainer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gdeep.cli.errors import plain_errors
from gdeep.data import datasets
from gdeep.data.dataset import Dataset
from gdeep.distributed import World, join_launcher, world
from gdeep.errors import (
    BackendError,
    DivergedError,
    GdeepError,
    GradientError,
    InputError,
    Interrupted,
    ModelFileError,
)
from gdeep.layers.activations import GELU, Activation, LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from gdeep.layers.augmentation import Augment
from gdeep.layers.base import Layer
from gdeep.layers.basic import Dense, Dropout, Flatten, Rescale, Residual
from gdeep.layers.convolution import AvgPool2D, Conv2D, GlobalAvgPool2D, MaxPool2D
from gdeep.layers.gradient_check import check_gradients
from gdeep.layers.losses import BinaryCrossEntropy, CrossEntropy, MeanSquaredError
from gdeep.layers.normalization import BatchNorm, LayerNorm, Standardize
from gdeep.layers.sequential import Sequential
from gdeep.storage import check_writable, load, save
from gdeep.training.batches import Batches as batches
from gdeep.training.callbacks import EarlyStopping
from gdeep.training.metrics import Evaluation
from gdeep.training.optimizers import SGD, AdaGrad, Adam, AdamW, Momentum, RMSProp
from gdeep.training.schedules import Cosine, StepDecay, Warmup
from gdeep.training.trainer import Trainer
from gdeep.version import __version__

if TYPE_CHECKING:
    from gdeep.data.photos import read_digit

__all__ = [
    "GELU",
    "SGD",
    "Activation",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Augment",
    "AvgPool2D",
    "BackendError",
    "BatchNorm",
    "BinaryCrossEntropy",
    "Conv2D",
    "Cosine",
    "CrossEntropy",
    "Dataset",
    "Dense",
    "DivergedError",
    "Dropout",
    "EarlyStopping",
    "Evaluation",
    "Flatten",
    "GdeepError",
    "GlobalAvgPool2D",
    "GradientError",
    "InputError",
    "Interrupted",
    "Layer",
    "LayerNorm",
    "LogSoftmax",
    "MaxPool2D",
    "MeanSquaredError",
    "ModelFileError",
    "Momentum",
    "RMSProp",
    "ReLU",
    "Rescale",
    "Residual",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Standardize",
    "StepDecay",
    "Tanh",
    "Trainer",
    "Warmup",
    "World",
    "__version__",
    "batches",
    "check_gradients",
    "check_writable",
    "datasets",
    "load",
    "plain_errors",
    "read_digit",
    "save",
    "world",
]


def __getattr__(name: str) -> Any:
    """These are slow to import, or need an extra."""
    if name == "read_digit":
        return import_module("gdeep.data.photos").read_digit
    if name in ("export", "report", "sklearn", "tensorboard"):
        return import_module(f"gdeep.{name}")
    raise AttributeError(f"module 'gdeep' has no attribute {name!r}")


join_launcher()
