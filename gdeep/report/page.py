"""The report's sections. The page is a tree of elements, so that names can only be text."""

from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import NDArray

from gdeep.data.dataset import Dataset, read_rows
from gdeep.data.prediction import Prediction
from gdeep.data.sources import schema_of
from gdeep.data.wording import flattened
from gdeep.layers.sequential import Sequential
from gdeep.report import charts
from gdeep.scoring import score
from gdeep.storage.atomic import FilePath, write_atomically
from gdeep.training.callbacks import Record
from gdeep.training.metrics import Evaluation

_MISTAKES = 24
_LARGEST_MATRIX = 40  # classes; beyond that, a list of the commonest confusions says more
_PIECE_NUMBERS = 2**22
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def save_report(
    model: Sequential,
    data: Dataset,
    path: FilePath,
    *,
    history: Sequence[Record] = (),
    places: Sequence[Any] | None = None,
    title: str = "Model report",
) -> None:
    """Write a page on how ``model`` does on ``data``. Local to the calling rank.

    ``history`` is what ``fit`` returned. ``places`` names each row, by default by its index.
    """
    evaluation, schema = score(model, data), schema_of(model)
    page, body = _blank_page(title)
    subject = f" Predicts {schema['label']}." if "label" in schema else ""
    _add(body, "p", f"Scored on {len(data):,} rows.{subject}")
    tiles = _add(body, "div", id="scores", kind="scores")
    for name, value in evaluation.scores().items():
        tile = _add(tiles, "div")
        _add(tile, "span", name)
        _add(tile, "b", _number(value))
    _curves(body, history)
    places = range(len(data)) if places is None else places
    if evaluation.accuracy is None:
        _regression(body, model, data, places)
    else:
        classes = schema["classes"] if len(schema["classes"]) == len(evaluation.f1) else ["0", "1"]
        _confusion(_section(body, "confusion", "Confusion matrix"), evaluation, classes)
        _per_class(_section(body, "classes", "By class"), evaluation, classes)
        if data.y.shape[1:] in ((), (1,)) or len(classes) == data.y.shape[1] > 2:
            _misclassified(_section(body, "mistakes", "Worst mistakes"), model, data, places)
    provenance = flattened(model.metadata.get("provenance", {}))
    if provenance:
        _table(_section(body, "provenance", "Provenance"), (), provenance.items(), kind="words")
    _add(_section(body, "layers", "Layers"), "pre", model.summary())
    text = "<!DOCTYPE html>\n" + tostring(page, "unicode", method="html")
    write_atomically(path, text.encode(errors="replace"))


def _blank_page(title: str) -> tuple[Element, Element]:
    page = Element("html", lang="en")
    head = _add(page, "head")
    _add(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", title)
    _add(head, "style", resources.files("gdeep.report").joinpath("style.css").read_text("utf-8"))
    body = _add(page, "body")
    _add(body, "h1", title)
    return page, body


def _curves(body: Element, history: Sequence[Record]) -> None:
    if history:
        section = _section(body, "curves", "Training")
        for name in ("loss", "accuracy", "r2"):
            if name in history[-1] or f"val_{name}" in history[-1]:
                address = charts.curve(history, name)
                _add(section, "img", src=address, alt=f"{name} by epoch", kind="chart")


def _confusion(section: Element, evaluation: Evaluation, classes: Sequence[str]) -> None:
    matrix = evaluation.confusion
    if len(classes) > _LARGEST_MATRIX:
        pairs = [(i, j) for i, j in np.argwhere(matrix).tolist() if i != j]
        pairs = sorted(pairs, key=lambda pair: -matrix[pair])[:_LARGEST_MATRIX]
        _add(section, "p", f"The commonest confusions among {len(classes):,} classes.")
        rows = ((classes[i], classes[j], matrix[i, j]) for i, j in pairs)
        _table(section, ("true", "predicted", "rows"), rows)
        return
    _add(section, "p", "A row for each true class, a column for each predicted one.")
    rows_of_counts = ((name, *counts) for name, counts in zip(classes, matrix, strict=True))
    cells = _table(section, ("", *classes), rows_of_counts).iter("td")
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    for cell, ((i, j), share) in zip(cells, np.ndenumerate(shares), strict=True):
        colour = "42 98 184" if i == j else "217 115 13"
        shade = f"background: rgb({colour} / {0.12 + 0.4 * share:.2f})"
        cell.set("style", shade if share else "color: #b4bac6")


def _per_class(section: Element, evaluation: Evaluation, classes: Sequence[str]) -> None:
    scores = (map(_number, s) for s in (evaluation.precision, evaluation.recall, evaluation.f1))
    rows = zip(classes, *scores, evaluation.support, strict=True)
    _table(section, ("class", "precision", "recall", "F1", "rows"), rows)


def _pieces(data: Dataset) -> Iterable[tuple[NDArray[Any], NDArray[Any]]]:
    size = max(1, _PIECE_NUMBERS // int(np.prod(data.x.shape[1:])))
    for first in range(0, len(data), size):
        rows = np.arange(first, min(first + size, len(data)))
        yield read_rows(data.x, rows), read_rows(data.y, rows).reshape(len(rows), -1)


def _misclassified(
    section: Element, model: Sequential, data: Dataset, places: Sequence[Any]
) -> None:
    parts = []
    for x, y in _pieces(data):
        answer = Prediction.of(model, x, ())
        assert answer.classes is not None and answer.probabilities is not None
        true = y[:, 0].round().astype(int) if y.shape[1] == 1 else y.argmax(axis=1)
        chances = answer.probabilities
        parts.append((true, chances.argmax(axis=1), chances.max(axis=1)))
    true, predicted, confidence = map(np.concatenate, zip(*parts, strict=True))
    wrong = np.flatnonzero(true != predicted)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")][:_MISTAKES]
    lead = f"{len(wrong):,} of {len(data):,} are wrong."
    _add(section, "p", lead + " The most confident come first." * (len(wrong) > 1))
    names = schema_of(model)["classes"]
    rows = [(names[true[i]], names[predicted[i]], f"{confidence[i]:.1%}") for i in worst]
    _mistakes(section, data, worst, places, ("true", "predicted", "confidence"), rows)


def _regression(body: Element, model: Sequential, data: Dataset, places: Sequence[Any]) -> None:
    parts = [(y, model.predict(x).reshape(y.shape)) for x, y in _pieces(data)]
    true, predicted = (np.concatenate(part).astype(float) for part in zip(*parts, strict=True))
    address = charts.scatter(true.ravel(), predicted.ravel())
    section = _section(body, "scatter", "Predicted against true")
    _add(section, "img", src=address, alt="predicted against true values", kind="chart")
    errors = abs(predicted - true)
    worst = np.argsort(-errors.max(axis=1), kind="stable")[:_MISTAKES]
    cells = zip(worst, errors[worst].argmax(axis=1), strict=True)  # each row's worst output
    rows = [(f"{true[cell]:.7g}", f"{predicted[cell]:.7g}") for cell in cells]
    section = _section(body, "mistakes", "Worst mistakes")
    _mistakes(section, data, worst, places, ("true", "predicted"), rows)


def _mistakes(
    section: Element,
    data: Dataset,
    worst: NDArray[Any],
    places: Sequence[Any],
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
) -> None:
    names = [places[i] if isinstance(places[i], str) else f"row {places[i]}" for i in worst]
    if len(data.x.shape) == 4:
        gallery = _add(section, "div", kind="gallery")
        for pixels, name, row in zip(read_rows(data.x, worst), names, rows, strict=True):
            figure = _add(gallery, "figure")
            _add(figure, "img", src=charts.picture(pixels), alt=name)
            _add(
                figure,
                "figcaption",
                "\n".join([*map(" ".join, zip(header, row, strict=True)), name]),
            )
    elif rows:
        _table(section, ("", *header), ((n, *row) for n, row in zip(names, rows, strict=True)))


def _section(body: Element, name: str, heading: str) -> Element:
    section = _add(body, "section", id=name)
    _add(section, "h2", heading)
    return section


def _table(
    parent: Element, header: Sequence[str], rows: Iterable[Sequence[Any]], kind: str = ""
) -> Element:
    table = _add(parent, "table", kind=kind)
    if header:
        line = _add(_add(table, "thead"), "tr")
        for name in header:
            _add(line, "th", name, scope="col")
    body = _add(table, "tbody")
    for first, *cells in rows:
        line = _add(body, "tr")
        _add(line, "th", str(first), scope="row")
        for cell in cells:
            _add(line, "td", str(cell))
    return table


def _add(parent: Element, tag: str, text: str = "", kind: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {**attributes, "class": kind} if kind else attributes)
    element.text = text
    return element


def _number(value: float) -> str:
    return f"{value:.4f}" if 1e-3 <= abs(value) < 100 or not value else f"{value:,.6g}"
