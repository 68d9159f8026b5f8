"""A model's answers for a user's own data, by the names that it was trained with."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.data.reading import Options
from gdeep.data.sources import log_notes, read_source, schema_of
from gdeep.layers.activations import LogSoftmax, Sigmoid, Softmax
from gdeep.layers.runner import output_node
from gdeep.layers.sequential import Sequential


@dataclass(frozen=True)
class Prediction:
    """``answers`` has each row's class name or number. A regression has no ``classes``."""

    answers: list[Any]
    places: list[Any]  # each row's number in its file, or each picture's path
    classes: list[str] | None = None
    probabilities: NDArray[Any] | None = None  # by [row, class]

    @classmethod
    def of(cls, model: Sequential, x: Any, places: Any) -> "Prediction":
        classes, places = schema_of(model)["classes"], np.asarray(places).tolist()
        output = model.predict(x).reshape(len(x), -1)
        if classes is None:
            # Through text, so that a float32 gives 0.1 and not 0.10000000149.
            numbers = output.astype(str).astype(np.float64)
            return cls((numbers[:, 0] if output.shape[1] == 1 else numbers).tolist(), places)
        probabilities = _probabilities(model, output)
        answers = [classes[i] for i in probabilities.argmax(axis=1).tolist()]
        return cls(answers, places, classes, probabilities)


def predict(model: Sequential, source: Any, **options: Any) -> Prediction:
    """Answers for a table, a data frame, a dict of columns, a picture or a folder of pictures.

    Columns are matched by name. ``options`` are those of ``read``.
    """
    reading = read_source(source, Options(**options), schema_of(model), labelled=False)
    log_notes(reading)
    return Prediction.of(model, reading.x, reading.places)


def _probabilities(model: Sequential, output: NDArray[Any]) -> NDArray[Any]:
    last = output_node(model.network).layer
    if output.shape[1] == 1:
        yes = output if isinstance(last, Sigmoid) else 0.5 + np.tanh(output / 2) / 2
        return np.hstack([1 - yes, yes])
    if isinstance(last, Softmax | Sigmoid):
        return output
    if isinstance(last, LogSoftmax):
        return np.asarray(np.exp(output))
    raised = np.exp(output - output.max(axis=1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))
