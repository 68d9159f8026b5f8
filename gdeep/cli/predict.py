"""gdeep predict"""

import csv
import io
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from gdeep.cli import output
from gdeep.cli.arguments import reading_options
from gdeep.data.folders import pictures_in
from gdeep.data.names import is_number
from gdeep.data.prediction import Prediction
from gdeep.data.reading import Reading
from gdeep.data.sources import read_source, schema_of
from gdeep.data.wording import counted
from gdeep.errors import InputError
from gdeep.layers.sequential import Sequential
from gdeep.storage import check_writable, load
from gdeep.storage.atomic import write_atomically

Answer = dict[str, Any]

_OWN_FIELDS = ("input", "row", "prediction", "confidence", "probabilities")
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # and their full-width forms


def run(args: Namespace) -> int:
    model = load(args.model)
    check_writable(args.out, inputs=[args.model, *args.inputs])
    answers: list[Answer] = []
    notes, errors = [], []
    for source in args.inputs:
        try:
            reading = read_source(source, reading_options(args), schema_of(model), labelled=False)
            answers += _answers(model, reading, source, args.json)
        except InputError as error:  # report it, and go on to the other inputs
            errors.append(" ".join(str(error).splitlines()))
            continue
        notes += [f"{source}: {note}" for note in reading.notes]
    output.tell(notes)
    output.tell(errors, "error")
    if args.out and answers:
        folders = filter(os.path.isdir, (Path(source).expanduser() for source in args.inputs))
        check_writable(args.out, inputs=(p for folder in folders for p in pictures_in(folder, [])))
        write_atomically(args.out, _as_csv(answers))
    if args.json:
        output.print_json({"predictions": answers, "notes": notes, "errors": errors})
    elif answers and args.out:
        print(f"wrote {counted(len(answers), 'prediction')} to {args.out}")
    elif answers:
        print("\n".join(map(_as_line, answers)))
    return 1 if errors else 0


def _answers(model: Sequential, reading: Reading, source: str, in_full: bool) -> list[Answer]:
    prediction = Prediction.of(model, reading.x, reading.places)
    fields: dict[str, Any] = {"input": prediction.places}
    if not isinstance(prediction.places[0], str):
        fields = {"input": [source] * len(reading.x), "row": prediction.places}
    for name, values in reading.identifiers.items():
        fields[f"input {name}" if name in _OWN_FIELDS else name] = values
    fields["prediction"] = prediction.answers
    if prediction.classes and prediction.probabilities is not None:
        chances = prediction.probabilities.astype(float).round(6)
        fields["confidence"] = chances.max(axis=1).tolist()
        if in_full:
            rows = chances.tolist()
            fields["probabilities"] = [dict(zip(prediction.classes, r, strict=True)) for r in rows]
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]


def _as_line(answer: Answer) -> str:
    row = f" row {answer['row']}" if "row" in answer else ""
    confidence = f" (confidence {answer['confidence']:.1%})" if "confidence" in answer else ""
    return f"{answer['input']}{row}: {answer['prediction']}{confidence}"


def _as_csv(answers: list[Answer]) -> bytes:
    names = [*dict.fromkeys(n for answer in answers for n in answer if n != "probabilities")]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_cell, names))
    writer.writerows([_as_cell(answer.get(name)) for name in names] for answer in answers)
    # Excel needs the byte-order mark to read anything but ASCII as UTF-8.
    content = text.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace")


def _as_cell(value: Any) -> Any:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    is_text = isinstance(value, str)
    is_risky = is_text and value.lstrip().startswith(_FORMULA_STARTS) and not is_number(value)
    return f"'{value}" if is_risky else value
