"""The trainer. Every method is collective: all ranks call it, in the same order."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from gdeep import checks, distributed
from gdeep.data.dataset import Dataset
from gdeep.data.dealing import Batch
from gdeep.distributed import World
from gdeep.errors import InputError
from gdeep.layers.inputs import checked_inputs
from gdeep.layers.losses import CrossEntropy, Loss
from gdeep.layers.runner import check_loss
from gdeep.layers.sequential import Sequential
from gdeep.storage.atomic import FilePath
from gdeep.training import agreement, checkpoints, evaluation, provenance
from gdeep.training.agreement import agreed
from gdeep.training.batches import Batches
from gdeep.training.callbacks import Callback, Record
from gdeep.training.fitting import Fit, Request
from gdeep.training.interrupts import Interrupts
from gdeep.training.learner import EpochSoFar, Learner
from gdeep.training.metrics import Evaluation
from gdeep.training.optimizers import Optimizer
from gdeep.training.step import Recipe

_DEFAULT_LOSS = CrossEntropy()
_STEPS_BETWEEN_COMPARISONS = 100  # of the ranks' weights, which takes a pass over them


class Trainer:
    """Trains ``model``. ``batch_size`` is the global batch, which the ranks share out.

    ``seed`` decides the shuffles and the dropout masks. ``clip_norm`` limits the norm of the whole
    gradient. ``piece_size`` bounds memory: a rank then works on that many rows at a time.
    ``precision="bf16"`` lets a step round the factors of its products to bfloat16, where the
    processor multiplies those faster. Weights, sums and evaluation stay in float32.
    """

    def __init__(
        self,
        model: Sequential,
        optimizer: Optimizer,
        *,
        loss: Loss = _DEFAULT_LOSS,
        batch_size: int = 128,
        seed: int = 0,
        world: World | None = None,
        clip_norm: float | None = None,
        piece_size: int | None = None,
        precision: str = "float32",
    ) -> None:
        self.world = _instance("world", distributed.world() if world is None else world, World)
        with self.world.call("Trainer"), self.world.together():
            self.model = _instance("model", model, Sequential)
            check_loss(loss, model.network)
            self.batch_size = checks.whole("batch_size", batch_size)
            self.recipe = Recipe(
                _instance("optimizer", optimizer, Optimizer),
                loss,
                checks.seed(seed),
                None if clip_norm is None else checks.number("clip_norm", clip_norm, above=0),
                None if piece_size is None else checks.whole("piece_size", piece_size),
                _checked_precision(precision, model),
            )
            self._learner = Learner(model, self.recipe, self.world)
        self._step_calls = 0
        self._own_checkpoints: set[FilePath] = set()

    @property
    def optimizer(self) -> Optimizer:
        return self.recipe.optimizer

    @property
    def loss(self) -> Loss:
        return self.recipe.loss

    @property
    def steps(self) -> int:
        """Taken so far, by ``fit`` and by ``step``."""
        return self._learner.steps

    @property
    def epochs(self) -> int:
        """Completed so far."""
        return self._learner.epochs

    @property
    def history(self) -> list[Record]:
        return self._learner.history

    def fit(
        self,
        data: Dataset | Batches,
        *,
        epochs: int = 1,
        validation: Dataset | None = None,
        progress: bool = True,
        callbacks: Sequence[Callback] = (),
        checkpoint: FilePath | None = None,
        checkpoint_seconds: float | None = None,
        time_limit: float | None = None,
    ) -> list[Record]:
        """Train ``epochs`` more epochs, and return a record of each.

        An epoch that was interrupted is finished first, and counts as one of them. Ctrl-C raises
        ``KeyboardInterrupt`` between two steps.

        The call is saved to ``checkpoint`` now and then, or every ``checkpoint_seconds``, and the
        same program started again finishes it. SIGUSR1 then saves. SIGTERM, or the end of
        ``time_limit`` seconds, saves and raises ``Interrupted``.
        """
        batches = data if isinstance(data, Batches) else None
        request = Request(
            data=data.data if isinstance(data, Batches) else data,
            batches=batches,
            batch_size=self.batch_size if batches is None else batches.batch_size,
            seed=self.recipe.seed if batches is None or batches.seed is None else batches.seed,
            epochs=epochs,
            validation=validation,
            progress=progress,
            callbacks=callbacks,
            checkpoint=checkpoint,
            checkpoint_seconds=checkpoint_seconds,
            time_limit=time_limit,
        )
        signals = Interrupts(has_checkpoint=checkpoint is not None)
        with signals, agreed(self._learner, "fit", request.agreement):
            return Fit(self, self._learner, request, signals).run()

    def step(self, x: Any, y: Any) -> float:
        """One update, from this rank's rows: any number, or none. Returns the mean loss."""
        learner, world, model = self._learner, self.world, self.model
        things = None
        if world.size > 1:
            things = {"frozen layers": sorted(model.frozen)}
            if self._step_calls % _STEPS_BETWEEN_COMPARISONS == 0:
                things = agreement.of_trainer(learner)
        with world.call("step", things), learner.memory_errors():
            self._step_calls += 1
            with world.together():
                if model.needs_statistics:
                    raise InputError("Standardize is not fitted; call trainer.standardize(data)")
                learner.check_layers()
                rows, factors = learner.rows(x, y), learner.factors(1)
            counts = learner.gather_before_steps(rows.places.size, factors)
            checks.some_rows(sum(counts))
            first, tally = sum(counts[: world.rank]), EpochSoFar()
            batch = Batch(sum(counts), range(first, first + counts[world.rank]))
            learner.take_steps(rows, factors, batch, tally)
        metrics = {"loss": tally.loss}
        provenance.record(model, self._step_provenance, learner.steps, learner.epochs, metrics)
        return metrics["loss"]

    @cached_property
    def _step_provenance(self) -> dict[str, Any]:
        return provenance.start(self.model, self.world, self._learner.settings, None)

    def evaluate(self, data: Dataset) -> Evaluation:
        """The loss and the scores on ``data``, each row counted once at any rank count."""
        with agreed(self._learner, "evaluate", lambda: agreement.of_data("data", data)):
            return evaluation.Evaluator(self._learner, data).evaluate()

    def standardize(self, data: Dataset) -> None:
        """Fit the model's ``Standardize`` to ``data``, unless it is fitted. ``fit`` does this."""

        def inputs() -> Any:
            checked_inputs(evaluation.require_dataset("data", data).x, self.model.input_shape)
            return evaluation.input_pieces(data, self.world)

        with agreed(self._learner, "standardize", lambda: agreement.of_data("data", data)):
            evaluation.standardize(self._learner, inputs)

    def save_checkpoint(self, path: FilePath) -> None:
        """Save all that ``restore`` needs. Only a checkpoint of a like trainer is replaced."""
        with agreed(self._learner, "save_checkpoint"):
            with self.world.together():
                is_known = checkpoints.checked_path(path) in self._own_checkpoints
            if not self.world.broadcast(is_known):
                checkpoints.read(self._learner, path, missing_ok=True)
            checkpoints.write(self._learner, path)
            self._own_checkpoints.add(path)

    def restore(self, path: FilePath) -> None:
        """Put the model, the optimizer, ``steps``, ``epochs`` and ``history`` back as saved."""
        with self.world.call("restore"), self._learner.memory_errors():
            with self.world.together():
                checkpoints.checked_path(path)
            content = checkpoints.read(self._learner, path)
            assert content is not None
            checkpoints.restore(self._learner, content)


def _checked_precision(precision: Any, model: Sequential) -> str:
    if not (isinstance(precision, str) and precision in ("float32", "bf16")):
        raise InputError(f"precision must be 'float32' or 'bf16' but is {precision!r:.60}")
    if precision == "bf16" and model.dtype != "float32":
        raise InputError(f"precision='bf16' needs a model of float32 but this is of {model.dtype}")
    return precision


def _instance(name: str, value: Any, kind: type[Any]) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a gdeep {kind.__name__} but is a {type(value).__name__}")
    return value
