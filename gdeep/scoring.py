"""Scoring a model that comes without its trainer."""

from gdeep.data.dataset import Dataset
from gdeep.data.sources import schema_of
from gdeep.distributed import World
from gdeep.layers.activations import Sigmoid
from gdeep.layers.losses import BinaryCrossEntropy, CrossEntropy, Loss, MeanSquaredError
from gdeep.layers.runner import output_node
from gdeep.layers.sequential import Sequential
from gdeep.training.metrics import Evaluation
from gdeep.training.optimizers import SGD
from gdeep.training.trainer import Trainer


def score(model: Sequential, data: Dataset) -> Evaluation:
    """By the plain loss for the model's kind of output, in this process alone."""
    loss: Loss = CrossEntropy()
    if schema_of(model)["classes"] is None:
        loss = MeanSquaredError()
    elif model.output_shape == (1,) or isinstance(output_node(model.network).layer, Sigmoid):
        loss = BinaryCrossEntropy()
    return Trainer(model, SGD(), loss=loss, world=World()).evaluate(data)
