import numpy as np
import pytest

import gdeep

SCHEMA = {"columns": [{"name": "age", "fill": float("nan")}], "classes": ("no", "yes")}
SWAPPED = {**SCHEMA, "classes": ["yes", "no"]}


def table(schema):
    return gdeep.Dataset(np.linspace(0, 1, 10)[:, None], np.arange(10) % 2, schema=schema)


def trainer_of(model=None):
    return gdeep.Trainer(model or gdeep.Sequential([gdeep.Dense(2)], 1), gdeep.SGD(0.1))


def test_the_schema_goes_from_the_data_through_split_to_the_saved_model(tmp_path):
    train, test = table(SCHEMA).split(0.5)
    trainer = trainer_of()
    trainer.fit(train, validation=test, progress=False)
    gdeep.save(trainer.model, tmp_path / "m.pkl")
    loaded = trainer_of(gdeep.load(tmp_path / "m.pkl"))
    assert loaded.model.metadata["schema"]["classes"] == ("no", "yes")
    assert loaded.evaluate(test).loss == trainer.evaluate(test).loss
    assert loaded.evaluate(table(None)).loss == loaded.evaluate(table(SCHEMA)).loss
    for call in (loaded.evaluate, loaded.fit):
        with pytest.raises(gdeep.InputError, match=r"\['classes'\]\[0\] is 'yes' but the model"):
            call(table(SWAPPED))


def test_a_wrong_schema_is_refused_before_training():
    trainer = trainer_of()
    with pytest.raises(gdeep.InputError, match="but the training data has 'no'"):
        trainer.fit(table(SCHEMA), validation=table(SWAPPED))
    with pytest.raises(gdeep.InputError, match=r"schema\['classes'\] is a set"):
        trainer.fit(table({"classes": {"no", "yes"}}))
    assert trainer.steps == 0
    assert "schema" not in trainer.model.metadata
