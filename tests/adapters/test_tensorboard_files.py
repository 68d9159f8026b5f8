import pytest
from own_layers import labelled, mlp

import gdeep

accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")

from gdeep.tensorboard import TensorBoard  # noqa: E402


def test_tensorboard_reads_every_epoch_of_two_fits(tmp_path):
    def own_numbers(trainer, record):
        record.update(twice=2 * record["epoch"], remark="not a number")

    trainer = gdeep.Trainer(mlp(), gdeep.SGD(0.1))
    for epochs in (2, 3):
        callbacks = [own_numbers, TensorBoard(tmp_path / "runs" / "a")]
        data = labelled(40)
        trainer.fit(data, epochs=epochs, validation=data, callbacks=callbacks, progress=False)
    events = accumulator.EventAccumulator(str(tmp_path / "runs" / "a")).Reload()
    assert set(events.Tags()["scalars"]) == set(trainer.history[0]) - {"epoch", "remark"}
    for name in ("loss", "val_accuracy", "twice"):
        assert [event.step for event in events.Scalars(name)] == [1, 2, 3, 4, 5]
        expected = [record[name] for record in trainer.history]
        assert [event.value for event in events.Scalars(name)] == pytest.approx(expected)


def test_a_bad_folder_is_found_before_the_first_step(tmp_path):
    (tmp_path / "file").touch()
    trainer = gdeep.Trainer(mlp(), gdeep.SGD(0.1))
    with pytest.raises(gdeep.InputError, match="cannot write TensorBoard's files"):
        trainer.fit(labelled(10), callbacks=[TensorBoard(tmp_path / "file")])
    assert trainer.steps == 0
