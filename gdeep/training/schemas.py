"""Keeping a model from data whose columns or classes mean something else."""

import copy
from typing import Any

from gdeep.data.dataset import Dataset
from gdeep.errors import InputError
from gdeep.layers.sequential import Sequential
from gdeep.storage import plain_data


def check(model: Sequential, data: Dataset) -> None:
    """Data without a schema passes, as does any data for a model without one."""
    _require_same(data.schema, model.metadata.get("schema"), "the model")


def check_validation(data: Dataset, validation: Dataset) -> None:
    _require_same(validation.schema, data.schema, "the training data")


def adopt(model: Sequential, data: Dataset) -> None:
    if data.schema is not None and model.metadata.get("schema") is None:
        model.metadata["schema"] = copy.deepcopy(data.schema)


def _require_same(schema: Any, wanted: Any, owner: str) -> None:
    if schema is None or schema is wanted:
        return
    if wanted is None:
        try:
            plain_data.encode(schema, "schema")  # or the trained model could not be saved
        except ValueError as error:
            raise InputError(str(error)) from None
    elif found := plain_data.difference(schema, wanted, "schema"):
        place, mine, theirs = found
        raise InputError(
            f"the data's {place} is {mine!r:.80} but {owner} has {theirs!r:.80}, so its columns or "
            f"classes would mean something else; read it with the schema of {owner}"
        )
