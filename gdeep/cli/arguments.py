"""The command's flags."""

import argparse
import dataclasses
import re
from typing import Any, NoReturn

from gdeep.data.reading import Options
from gdeep.distributed.job import end_job
from gdeep.version import __version__

_DATA = "a CSV, TSV, xlsx, Parquet, npz or IDX file, or a folder with a subfolder for each class"
_MODEL = "a file from gdeep train or gdeep.save"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        line = f"{message}; see {self.prog} --help"
        end_job(line)
        self.exit(2, f"error: {line}\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        "gdeep", description="Train neural networks on tables and pictures, and use them."
    )
    top.add_argument("--version", action="version", version=f"gdeep {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        each = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        each.add_argument("--json", action="store_true", help="print the result as JSON")
        return each

    _train(command("train", "train a model, alone or under mpirun"))

    evaluate = command("evaluate", "score a model on labelled data")
    evaluate.add_argument("model", metavar="MODEL", help=_MODEL)
    evaluate.add_argument("data", metavar="DATA", help=_DATA)
    evaluate.add_argument("--label", metavar="COLUMN", help="default: the one it was trained on")
    _report(evaluate)
    _reading(evaluate)

    predict = command("predict", "answer for new rows or pictures")
    predict.add_argument("model", metavar="MODEL", help=_MODEL)
    predict.add_argument("inputs", nargs="+", metavar="INPUT", help="tables, pictures or folders")
    predict.add_argument("--out", metavar="FILE.csv", help="write the answers there")
    _reading(predict)

    export = command("export", "write a model for other runtimes")
    export.description = "Write a model as ONNX."
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    export.add_argument("out", metavar="FILE.onnx")
    export.add_argument(
        "--input-dtype",
        choices=("uint8", "float32", "float64"),
        help="default: float64 for a model that standardizes, as for tables; else the model's",
    )

    info = command("info", "describe this installation, or a model")
    info.add_argument("model", nargs="?", metavar="MODEL", help=_MODEL)
    return top


def _train(train: argparse.ArgumentParser) -> None:
    add = train.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("--label", metavar="COLUMN", help="what to predict; default: label, target, class or y")
    add("--out", default="model.pkl", metavar="MODEL", help="default: %(default)s")
    _report(train)
    add("--tensorboard", metavar="FOLDER", help="write the curves for TensorBoard")
    add("--checkpoint", metavar="FILE", help="save the run there; the same command resumes it")
    add("--time-limit", type=float, metavar="SECONDS", help="then save the checkpoint and stop")

    add = train.add_argument_group("the model and its training, by default chosen").add_argument
    add("--task", choices=("classification", "regression"))
    add("--hidden", type=int, nargs="*", metavar="UNITS", help="of each dense layer")
    add("--filters", type=int, nargs="*", metavar="COUNT", help="of each convolution")
    add("--dropout", type=float, metavar="RATE")
    add("--epochs", type=int, metavar="N")
    add("--batch-size", type=int, metavar="ROWS", help="over all ranks together")
    add("--lr", type=float, metavar="RATE", help="AdamW's, under a warm-up and a cosine")
    add("--weight-decay", type=float, metavar="RATE")
    add("--label-smoothing", type=float, metavar="SHARE")
    add("--validation", metavar="SHARE|DATA", help="the share to hold out (0: none), or other data")
    add("--seed", type=int, default=0, metavar="N", help="default: %(default)s")

    add = _reading(train).add_argument
    add("--image-shape", type=_shape, metavar="HxW[xC]", help="of pictures, or of pixel columns")
    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    add("--categorical", **columns, help="columns that hold names or codes")
    add("--numeric", **columns, help="columns that hold amounts")
    add("--match-case", action="store_true", help="'a' and 'A' are different values")


def _report(command: argparse.ArgumentParser) -> None:
    command.add_argument("--report", metavar="FILE.html", help="write a page of charts and scores")


def _reading(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group("reading the data")
    add = group.add_argument
    add("--ignore", nargs="+", action="extend", metavar="COLUMN", help="columns to leave out")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--encoding", metavar="NAME", help="of a CSV; default: utf-8")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--date-order", choices=("dmy", "mdy"), help="of a date such as 01/02/2024")
    digit = "whether pictures are photos of one digit, to be redrawn as in MNIST"
    add("--digit", action=argparse.BooleanOptionalAction, help=digit)
    return group


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+([x×,]\d+){1,2}", text.lower()):
        raise argparse.ArgumentTypeError(f"expected a shape such as 28x28 but got {text!r}")
    return tuple(map(int, re.findall(r"\d+", text)))


def reading_options(args: argparse.Namespace, progress: bool = True) -> Options:
    given = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(Options)}
    return Options(**{k: v for k, v in given.items() if v is not None}, progress=progress)
