"""Multilayer perceptrons as scikit-learn estimators, with ``MLPClassifier``'s parameter names."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gdeep import checks
from gdeep.data.dataset import Dataset
from gdeep.distributed import World
from gdeep.errors import InputError
from gdeep.layers.activations import GELU, ReLU, Sigmoid, Softmax, Tanh
from gdeep.layers.base import Layer
from gdeep.layers.basic import Dense, Dropout
from gdeep.layers.losses import CrossEntropy, Loss, MeanSquaredError
from gdeep.layers.normalization import Standardize
from gdeep.layers.sequential import Sequential
from gdeep.training.callbacks import EarlyStopping
from gdeep.training.optimizers import Adam, Momentum, Optimizer, Schedule
from gdeep.training.schedules import Cosine, Warmup
from gdeep.training.trainer import Trainer

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.preprocessing import StandardScaler
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'gdeep.sklearn needs scikit-learn; run: pip install "scikit-learn>=1.6"'
    ) from error

__all__ = ["Classifier", "Regressor"]

_ACTIVATIONS: dict[str, list[Layer]] = {
    "relu": [ReLU()],
    "tanh": [Tanh()],
    "logistic": [Sigmoid()],
    "gelu": [GELU()],
    "identity": [],
}
_AUTO_BATCH_SIZE = 200
_AUTO_FALLING_STEPS = 3000
_SAMPLE_ROWS = 2000
_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": False}  # gdeep checks that, and faster


class _DenseRows:
    """A sparse matrix, read like an array on disk: a few rows at a time."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> Any:
        return self._matrix[rows].toarray()


def _rows(x: Any) -> Any:
    return x if isinstance(x, np.ndarray) else _DenseRows(x)


class _Perceptron(BaseEstimator):  # type: ignore[misc]
    """Trains in float32. ``model_`` is float64, so a row's result does not depend on the others."""

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float | str = "auto",
        max_iter: int = 200,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        momentum: float = 0.9,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        dropout: float = 0.0,
        standardize: bool | str = "auto",
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.momentum = momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.dropout = dropout
        self.standardize = standardize

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _choice(self, name: str, *options: Any) -> Any:
        value = getattr(self, name)
        if value not in options:
            raise InputError(f"{name} must be one of {options} but is {value!r:.60}")
        return value

    def _layers(self, x: Any, outputs: int) -> list[Layer]:
        standardize = self._choice("standardize", "auto", True, False)
        if standardize == "auto":  # scaled pixels and one-hot columns do better with their zeros
            sample = x[:: -(-x.shape[0] // _SAMPLE_ROWS)]
            standardize = sample.max() > 1 or sample.min() < -1
        layers: list[Layer] = [Standardize()] if standardize else []
        activation = _ACTIVATIONS[self._choice("activation", *_ACTIVATIONS)]
        dropout = Dropout(self.dropout)
        for size in np.ravel(self.hidden_layer_sizes).tolist():
            units = checks.whole("each of hidden_layer_sizes", size)
            layers += [Dense(units), *activation, dropout]
        return [*layers, Dense(outputs)]

    def _rate(self, steps: int) -> float | Schedule:
        is_constant = self._choice("learning_rate", "constant", "cosine") == "constant"
        if self.learning_rate_init != "auto":
            peak = checks.number("learning_rate_init", self.learning_rate_init, above=0)
            return peak if is_constant else Cosine(peak, steps)
        # Fast at first, the less so the more units there are, and then settled.
        peak = 0.1 / max(100, np.sum(self.hidden_layer_sizes)) ** 0.5
        falling = min(steps, _AUTO_FALLING_STEPS) if is_constant else steps
        return Warmup(Cosine(peak, falling, peak / 20), min(steps // 10, 50))

    def _optimizer(self, batch_size: int, steps: int) -> Optimizer:
        lr = self._rate(steps)
        # scikit-learn's penalty is on the batch's summed loss, and gdeep's on its mean.
        decay = checks.number("alpha", self.alpha, least=0) / batch_size
        if self._choice("solver", "adam", "sgd") == "sgd":
            return Momentum(lr, self.momentum, weight_decay=decay)
        return Adam(lr, (self.beta_1, self.beta_2), self.epsilon, weight_decay=decay)

    def _train(self, x: Any, y: NDArray[Any], outputs: int, loss: Loss) -> Sequential:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        model = Sequential(self._layers(x, outputs), x.shape[1], seed)
        data, held_out, monitor = Dataset(_rows(x), y), None, "loss"
        if self.early_stopping:
            held_out, data = data.split(self.validation_fraction, seed)
            monitor = "val_accuracy" if loss.classifies else "val_r2"
        stopping = EarlyStopping(
            monitor,
            checks.whole("n_iter_no_change", self.n_iter_no_change),
            min_delta=checks.number("tol", self.tol, least=0),
            restore_best=bool(self.early_stopping),
        )
        wanted = _AUTO_BATCH_SIZE if self.batch_size == "auto" else self.batch_size
        batch_size = min(checks.whole("batch_size", wanted), len(data))
        epochs = checks.whole("max_iter", self.max_iter)
        optimizer = self._optimizer(batch_size, epochs * -(-len(data) // batch_size))
        # A world of one: under a launcher too, an estimator belongs to the process that has it.
        history = Trainer(
            model, optimizer, loss=loss, batch_size=batch_size, seed=seed, world=World()
        ).fit(data, epochs=epochs, validation=held_out, progress=self.verbose, callbacks=[stopping])
        self.n_iter_ = len(history)
        self.loss_curve_ = [record["loss"] for record in history]
        self.loss_ = self.loss_curve_[-1]
        self.validation_scores_ = [record[monitor] for record in history] if held_out else None
        return model

    def _keep(self, trained: Sequential, weights: Sequence[Any], *more: Layer) -> None:
        layers = [*trained.layers, *more]
        model = Sequential(layers, trained.input_shape, trained.seed, np.float64)
        model.set_weights(weights)
        model.metadata = trained.metadata
        self.model_ = model

    def _outputs(self, x: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self.model_.predict(_rows(validate_data(self, x, reset=False, **_CHECKS)))


class Classifier(ClassifierMixin, _Perceptron):  # type: ignore[misc]
    """A multilayer perceptron that minimises cross-entropy. Labels may be of any type."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, **_CHECKS)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"Classifier needs two or more classes but y has one class, {y[0]}")
        trained = self._train(X, labels, len(classes), CrossEntropy())
        self._keep(trained, trained.get_weights(), Softmax())
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """For each row, the probability of each of ``classes_``."""
        return self._outputs(X)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log(self._outputs(X))

    def predict(self, X: Any) -> Any:
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]


class Regressor(RegressorMixin, _Perceptron):  # type: ignore[misc]
    """A multilayer perceptron that minimises the squared error of standardized targets."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **_CHECKS)
        targets = checks.rows("y", y).reshape(len(y), -1).astype(np.float64)
        scaler = StandardScaler().set_output(transform="default").fit(targets)
        trained = self._train(X, scaler.transform(targets), targets.shape[1], MeanSquaredError())
        # The last layer takes on the targets' units, so that ``model_`` stands alone.
        *hidden, weights, bias = trained.get_weights()
        self._keep(trained, [*hidden, weights * scaler.scale_, bias * scaler.scale_ + scaler.mean_])
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
