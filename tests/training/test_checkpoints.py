"""A run that is broken off and started again ends where an unbroken one does."""

import errno
import os
import signal

import numpy as np
import pytest
from own_layers import assert_same_weights, labelled, mlp
from resumable import STEPS_AN_EPOCH, TRAIN, fit, new_model, new_trainer, outcome
from test_device_arrays import Device

import gdeep
from gdeep import Dataset, InputError, Interrupted, ModelFileError
from gmat import backends

ADAM = gdeep.Adam(gdeep.Warmup(0.02, 10))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.pkl"


def unbroken(make=new_trainer, **options):
    fit(trainer := make(), **options)
    return outcome(trainer)


def in_many_goes(path, make=new_trainer, callbacks=list, **options):
    """A new trainer takes one step each time. Returns the last, its history, and the count."""
    for goes in range(1, 1000):
        trainer = make()
        try:
            history = fit(trainer, checkpoint=path, time_limit=0, callbacks=callbacks(), **options)
        except Interrupted:
            continue
        return trainer, history, goes
    raise AssertionError("the run never finished")


def test_it_resumes_exactly_after_every_step(path):
    trainer, history, goes = in_many_goes(path)
    assert goes == 3 * STEPS_AN_EPOCH
    assert [record["epoch"] for record in history] == [1, 2, 3]
    assert_same_weights(outcome(trainer), unbroken())
    assert_same_weights(gdeep.load(path).predict(TRAIN.x), trainer.model.predict(TRAIN.x))
    assert os.listdir(path.parent) == [path.name]


def test_the_same_trainer_goes_on_after_an_interruption(path):
    trainer = new_trainer()
    with pytest.raises(Interrupted, match=r"time limit after step 1 and saved to .*run\.pkl"):
        fit(trainer, checkpoint=path, time_limit=0)
    assert len(fit(trainer, checkpoint=path)) == 3
    assert_same_weights(outcome(trainer), unbroken())


def test_early_stopping_and_a_callback_that_thaws_a_layer_resume(path):
    def callbacks():
        def judge(trainer, record):
            record["my_loss"] = np.float32([3, 1, 2, 2, 0][record["epoch"] - 1])
            trainer.model.freeze([])

        return [judge, gdeep.EarlyStopping("my_loss", patience=2)]

    expected = unbroken(epochs=5, callbacks=callbacks())
    trainer, history, _ = in_many_goes(path, callbacks=callbacks, epochs=5)
    assert len(history) == 4
    assert_same_weights(outcome(trainer), expected)
    assert trainer.model.metadata["provenance"]["metrics"]["my_loss"] == 1
    assert_same_weights(unbroken(epochs=9, callbacks=callbacks(), checkpoint=path), expected)
    with pytest.raises(InputError, match="EarlyStopping has monitor 'my_loss'"):
        unbroken(epochs=5, callbacks=[gdeep.EarlyStopping()], checkpoint=path)


def test_a_finished_run_trains_nothing_and_more_epochs_extend_it(path):
    first, seen = unbroken(checkpoint=path), []
    saved = path.read_bytes()
    again = unbroken(checkpoint=path, callbacks=[lambda _, record: seen.append(record["epoch"])])
    assert_same_weights(again, first)
    assert (seen, path.read_bytes()) == ([], saved)
    assert_same_weights(unbroken(checkpoint=path, epochs=5), unbroken(epochs=5))


def test_a_program_with_two_fits_resumes_in_the_second(tmp_path):
    def program(first=None, second=None, **options):
        fit(trainer := new_trainer(), checkpoint=first)
        fit(trainer, labelled(40, seed=2), epochs=2, checkpoint=second, **options)
        return outcome(trainer)

    paths = tmp_path / "first.pkl", tmp_path / "second.pkl"
    with pytest.raises(Interrupted):
        program(*paths, time_limit=0)
    assert_same_weights(program(*paths), program())


def test_a_path_belongs_to_one_call(path):
    fit(trainer := new_trainer(), checkpoint=path)
    with pytest.raises(InputError, match="belongs to another call of fit"):
        fit(trainer, checkpoint=path, epochs=5)
    with pytest.raises(InputError, match=r"model at the start is untrained.* trained for 18 steps"):
        fit(new_trainer(trainer.model), checkpoint=path)


def changed(array, row):
    array = array.copy()
    array[row] = array[row] == 0
    return array


def altered_model(change):
    change(model := new_model())
    return model


@pytest.mark.parametrize(
    ("name", "trainer", "options"),
    [
        (r"model's layer 1 is Dense\(units=8\)", lambda: {"model": new_model(units=9)}, {}),
        ("model's seed", lambda: {"model": new_model(seed=1)}, {}),
        ("model's input is float32", lambda: {"model": new_model("float64")}, {}),
        ("frozen layers", lambda: {"model": altered_model(lambda m: m.freeze([]))}, {}),
        (
            "model at the start",
            lambda: {
                "model": altered_model(lambda m: m.set_weights(new_model(seed=1).get_weights()))
            },
            {},
        ),
        (
            "model's Standardize",
            lambda: {"model": altered_model(lambda m: m.set_statistics([0] * 6, [1] * 6))},
            {},
        ),
        ("optimizer is Adam", lambda: {"optimizer": gdeep.RMSProp(ADAM.lr)}, {}),
        ("optimizer is Adam", lambda: {"optimizer": gdeep.Adam(ADAM.lr, eps=1e-6)}, {}),
        ("learning rate at step 18 is 0.02", lambda: {"optimizer": gdeep.Adam(0.01)}, {}),
        ("its loss", lambda: {"loss": gdeep.CrossEntropy(0.1)}, {}),
        ("its seed", lambda: {"seed": 1}, {}),
        ("its clip_norm", lambda: {"clip_norm": 1}, {}),
        ("batch size is 16", lambda: {"batch_size": 8}, {}),
        ("its data is 83 rows", dict, {"data": labelled(84)}),
        ("its data", dict, {"data": Dataset(changed(TRAIN.x, (41, 3)), TRAIN.y)}),
        ("its data", dict, {"data": Dataset(TRAIN.x, changed(TRAIN.y, 82))}),
        ("its validation data", dict, {"validation": TRAIN}),
        ("its transform", dict, {"data": gdeep.batches(TRAIN, 16, transform=lambda *a: a)}),
        ("already reached epoch 3", dict, {"epochs": 2}),
    ],
)
def test_a_change_is_refused_by_name_and_overwrites_nothing(path, name, trainer, options):
    unbroken(checkpoint=path)
    saved, other = path.read_bytes(), new_trainer(**trainer())
    before = other.model.get_weights()
    with pytest.raises(InputError, match=name):
        fit(other, checkpoint=path, **{"epochs": 4, **options})
    assert path.read_bytes() == saved
    assert_same_weights(other.model.get_weights(), before)


def test_a_change_to_one_number_of_large_data_is_seen(path):
    data = Dataset(np.zeros((400_000, 6), np.float32), np.zeros(400_000, int))
    with pytest.raises(Interrupted):
        new_trainer(mlp()).fit(data, checkpoint=path, time_limit=0, progress=False)
    data.x[399_998, 5] = 1
    with pytest.raises(InputError, match="its data"):
        new_trainer(mlp()).fit(data, checkpoint=path)


def test_another_schedule_with_the_same_rate_is_taken(path):
    unbroken(checkpoint=path)
    constant = unbroken(lambda: new_trainer(optimizer=gdeep.Adam(0.02)), checkpoint=path, epochs=4)
    assert_same_weights(constant, unbroken(epochs=4))


def test_other_files_are_never_overwritten(path):
    unbroken(checkpoint=path)
    cut_short = path.read_bytes()[:-100]
    gdeep.save(new_model(), path)
    for content, message in [
        (path.read_bytes(), "a model but not a checkpoint"),
        (cut_short, "cut short"),
        (b"x,y\n1,2\n", "not a gdeep"),
    ]:
        path.write_bytes(content)
        for call in (
            lambda: unbroken(checkpoint=path),
            lambda: new_trainer().save_checkpoint(path),
        ):
            with pytest.raises(ModelFileError, match=message):
                call()
        assert path.read_bytes() == content


def test_what_could_not_be_saved_is_found_before_training(path):
    trainer = new_trainer()
    with pytest.raises(ModelFileError, match="no folder"):
        fit(trainer, checkpoint=path / "run.pkl")
    trainer.model.metadata["note"] = print
    with pytest.raises(ModelFileError, match="note"):
        fit(trainer, checkpoint=path)
    assert trainer.steps == 0


def test_a_full_disk_keeps_the_last_checkpoint_and_the_training(path, monkeypatch, capsys):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_the_disk(trainer, record):
        monkeypatch.setattr(os, "fsync", no_space)

    with pytest.raises(Interrupted):
        unbroken(checkpoint=path, time_limit=0)
    good = path.read_bytes()
    assert_same_weights(unbroken(checkpoint=path, callbacks=[fill_the_disk]), unbroken())
    warning = capsys.readouterr().err
    assert "step 18 was not saved, and the last good checkpoint, of step 1, is kept" in warning
    assert "No space left" in warning
    assert (path.read_bytes(), os.listdir(path.parent)) == (good, [path.name])


def test_sigusr1_saves_and_goes_on_and_sigterm_saves_and_stops(path):
    saved_steps = []

    def send(trainer, record):
        saved_steps.append(path.exists() and gdeep.load(path).metadata["provenance"]["steps"])
        signal.raise_signal([signal.SIGUSR1, signal.SIGTERM][record["epoch"] - 1])

    with pytest.raises(Interrupted, match="SIGTERM after step 12"):
        unbroken(checkpoint=path, checkpoint_seconds=1000, callbacks=[send])
    assert saved_steps == [False, 6]
    assert signal.getsignal(signal.SIGTERM) is signal.getsignal(signal.SIGUSR1) is signal.SIG_DFL
    assert_same_weights(unbroken(checkpoint=path), unbroken())


def test_it_goes_on_on_another_backend(path):
    def make():
        return new_trainer(new_model("float64"))

    for backend in (backends.active(), Device(), backends.Backend(), Device(has_room=False)):
        with backends.using(backend), pytest.raises(Interrupted):
            unbroken(make, checkpoint=path, time_limit=0)
    assert_same_weights(unbroken(make, checkpoint=path), unbroken(make), 1e-7)


def test_a_loop_of_ones_own_resumes(path):
    def loop(end):
        trainer = new_trainer()
        trainer.standardize(TRAIN)
        if path.exists():
            trainer.restore(path)
        while trainer.steps < end:
            trainer.step(TRAIN.x[trainer.steps :: 7], TRAIN.y[trainer.steps :: 7])
            trainer.save_checkpoint(path)
        return outcome(trainer)

    expected = loop(9)
    path.unlink()
    with pytest.raises(ModelFileError, match="cannot read"):
        new_trainer().restore(path)
    loop(4)
    assert_same_weights(loop(9), expected)
    other = new_trainer(new_model(units=9))
    for call in (other.restore, other.save_checkpoint):
        with pytest.raises(InputError, match="model's layer 1"):
            call(path)
    with pytest.raises(InputError, match="written by save_checkpoint"):
        unbroken(checkpoint=path)
