"""gdeep train"""

import dataclasses
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep import checks
from gdeep.cli import output
from gdeep.cli.arguments import reading_options
from gdeep.cli.recipe import Recipe
from gdeep.data.dataset import Dataset, shuffled
from gdeep.data.names import is_number
from gdeep.data.reading import Reading
from gdeep.data.sources import read_source, schema_of
from gdeep.data.wording import listed
from gdeep.distributed import world
from gdeep.errors import InputError
from gdeep.scoring import score
from gdeep.storage import check_writable, save
from gdeep.training.callbacks import Callback, EarlyStopping
from gdeep.training.trainer import Trainer

_HELD_OUT, _MOST_HELD_OUT = 0.15, 10_000
_OF_THE_MODEL = ("filters", "hidden", "dropout")


@dataclass(frozen=True)
class _Parts:
    training: Dataset
    validation: Dataset | None
    places: list[Any]  # of the rows that the report shows
    notes: list[str]
    files: list[Path]

    @property
    def scored(self) -> Dataset:
        return self.training if self.validation is None else self.validation

    @property
    def scored_name(self) -> str:
        return "training" if self.validation is None else "validation"


def run(args: Namespace) -> int:
    ranks = world()
    is_first = ranks.rank == 0
    outputs = [args.out, args.report, args.checkpoint] if is_first else [None]
    with ranks.together():
        check_writable(*outputs, inputs=[args.data])  # before a long read, and after it
        report = output.adapter("report") if args.report else None
        callbacks: list[Callback] = []
        if args.tensorboard:
            callbacks.append(output.adapter("tensorboard").TensorBoard(args.tensorboard))
        parts = _read(args, progress=is_first)
        check_writable(*outputs, inputs=parts.files)
    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(Recipe)}
    recipe = Recipe.choose(parts.training, **given)
    trainer = recipe.trainer(parts.training, args.seed)
    if is_first:
        output.tell(parts.notes)
        if not args.json:
            output.print_facts(_choices(parts, recipe))

    best = EarlyStopping(patience=recipe.epochs)
    trainer.fit(
        parts.training,
        epochs=recipe.epochs,
        validation=parts.validation,
        callbacks=callbacks if parts.validation is None else [best, *callbacks],
        checkpoint=args.checkpoint,
        time_limit=args.time_limit,
    )
    if is_first:
        save(trainer.model, args.out)
        _sum_up(args, trainer, parts, recipe, best.best_epoch or recipe.epochs)
        if report:
            title = f"{Path(args.out).name} on the {parts.scored_name} data"
            report.save_report(
                trainer.model,
                parts.scored,
                args.report,
                history=trainer.history,
                places=parts.places,
                title=title,
            )
    return 0


def _sum_up(args: Namespace, trainer: Trainer, parts: _Parts, recipe: Recipe, epoch: int) -> None:
    evaluation, classes = score(trainer.model, parts.scored), schema_of(trainer.model)["classes"]
    if not args.json:
        print(f"{parts.scored_name}, at epoch {epoch}: {evaluation.table(classes)}")
        print(f"saved the model to {args.out}", flush=True)
        return
    output.print_json(
        {
            "model": args.out,
            "task": "classification" if classes else "regression",
            "rows": {"training": len(parts.training), "validation": len(parts.validation or ())},
            "settings": {**dataclasses.asdict(recipe), "seed": args.seed},
            "kept_epoch": epoch,
            parts.scored_name: output.scores_as_data(evaluation, classes),
            "history": trainer.history,
            "notes": parts.notes,
        }
    )


def _read(args: Namespace, progress: bool) -> _Parts:
    options = reading_options(args, progress)
    reading = read_source(args.data, options, None)
    if args.validation is not None and not is_number(args.validation):
        other = read_source(args.validation, options, reading.schema)
        notes = reading.notes + [f"{args.validation}: {note}" for note in other.notes]
        places = output.report_places(other.places, args.validation)
        return _Parts(
            reading.dataset(), other.dataset(), places, notes, reading.files + other.files
        )
    share = min(_HELD_OUT, _MOST_HELD_OUT / len(reading.x))
    if args.validation is not None:
        share = checks.number("--validation", float(args.validation), least=0, below=1)
    if not share:
        places = output.report_places(reading.places, args.data)
        return _Parts(reading.dataset(), None, places, reading.notes, reading.files)
    held = _held_out(reading, share, checks.seed(args.seed))
    if not held.any():
        raise InputError(
            f"{args.data} has too few rows ({len(held)}) to hold any out; "
            "add rows, or pass --validation 0"
        )
    places = output.report_places(
        (reading.places[i] for i in np.flatnonzero(held).tolist()), args.data
    )
    return _Parts(
        reading.dataset(~held), reading.dataset(held), places, reading.notes, reading.files
    )


def _held_out(reading: Reading, share: float, seed: int) -> NDArray[np.bool_]:
    """A random share of each class, or of each range of a target; never a class's only row."""
    assert reading.y is not None
    order = shuffled(len(reading.y), seed)
    order = order[np.argsort(reading.y[order], kind="stable")]
    is_due = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    if reading.schema["classes"]:
        _, firsts, counts = np.unique(reading.y[order], return_index=True, return_counts=True)
        for first, count in zip(firsts, counts, strict=True):
            is_due[first] &= not is_due[first : first + count].all()
    held = np.zeros(len(order), bool)
    held[order] = is_due
    held[order[0]] &= not held.all()
    return held


def _choices(parts: _Parts, recipe: Recipe) -> dict[str, str]:
    schema = parts.training.schema
    assert schema is not None
    label = f" of {schema['label']!r}" if "label" in schema else ""
    task = f"regression{label}"
    if classes := schema["classes"]:
        task = f"classification{label} into {len(classes):,} classes: {listed(classes, 10)}"
    inputs = {}
    if len(schema["shape"]) > 1 or "columns" not in schema:
        inputs["inputs"] = " x ".join(map(str, schema["shape"]))
    else:
        for kind, title in {"number": "numbers", "date": "dates", "category": "categories"}.items():
            if names := [column["name"] for column in schema["columns"] if column["type"] == kind]:
                inputs[title] = listed(names)
    flags = {
        name: " ".join([f"--{name.replace('_', '-')}", *map(str, np.ravel(value))])
        for name, value in dataclasses.asdict(recipe).items()
        if value or name not in ("filters", "label_smoothing")
    }
    return {
        "task": task,
        **inputs,
        "rows": f"{len(parts.training):,} to train on, {len(parts.validation or ()):,} to validate",
        "model": " ".join(flag for name, flag in flags.items() if name in _OF_THE_MODEL),
        "training": " ".join(flag for name, flag in flags.items() if name not in _OF_THE_MODEL),
    }
