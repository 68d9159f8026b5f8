import getpass
import pickle
import socket
from dataclasses import dataclass

import numpy as np
from own_layers import labelled, mlp

import gdeep


def provenance(data, optimizer=None, **options):
    trainer = gdeep.Trainer(mlp(), optimizer or gdeep.Momentum(0.05), batch_size=4096, seed=7)
    trainer.fit(data, progress=False, **options)
    return trainer.model.metadata["provenance"]


def test_a_model_carries_it_however_it_is_saved(tmp_path):
    def save(trainer, record):
        gdeep.save(trainer.model, tmp_path / "callback.pkl")

    trainer = gdeep.Trainer(mlp(), gdeep.Momentum(0.05), batch_size=16, seed=7)
    assert "provenance" not in trainer.model.metadata
    options = {"validation": labelled(9), "checkpoint": tmp_path / "run.pkl", "callbacks": [save]}
    history = trainer.fit(labelled(40), epochs=2, progress=False, **options)
    copies = [gdeep.load(path) for path in tmp_path.iterdir()]
    for model in (*copies, pickle.loads(pickle.dumps(trainer.model))):
        found = model.metadata["provenance"]
        assert found["metrics"] == history[-1]
        assert [found[key] for key in ("seed", "ranks", "steps", "epochs")] == [7, 1, 6, 2]
        assert found["settings"]["optimizer"] == "Momentum(lr=0.05, weight_decay=0.0, momentum=0.9)"
        assert found["settings"]["batch_size"] == 16
        assert found["versions"]["gdeep"] == gdeep.__version__
        assert found["data"]["fingerprinted_rows"] == {"x": 40, "y": 40}


def test_a_loop_of_ones_own_leaves_it_too():
    trainer, data = gdeep.Trainer(mlp(), gdeep.SGD()), labelled(8)
    losses = [trainer.step(data.x, data.y) for _ in range(3)]
    found = trainer.model.metadata["provenance"]
    assert (found["data"], found["steps"], found["metrics"]) == (None, 3, {"loss": losses[-1]})


def test_the_fingerprint_follows_the_content_and_says_how_much_it_covers(tmp_path):
    small, large = labelled(50), labelled(30_000)
    np.save(tmp_path / "x", large.x)
    mapped = gdeep.Dataset(np.load(tmp_path / "x.npy", mmap_mode="r"), large.y)
    described = provenance(large)["data"]
    assert described == provenance(mapped)["data"]
    assert 1000 < described["fingerprinted_rows"]["x"] < described["rows"] == 30_000
    assert described != provenance(gdeep.Dataset(large.x * 2, large.y))["data"]
    before = provenance(small)["data"]
    assert before == provenance(gdeep.Dataset(np.asfortranarray(small.x), small.y))["data"]
    small.x[33, 2] += 1
    assert before != provenance(small)["data"]


def test_it_names_no_person_or_place(tmp_path):
    @dataclass
    class RatesFrom:
        file: str

        def __call__(self, step):
            return 0.1

    def add_path(trainer, record):
        record["saved_to"] = str(tmp_path)

    optimizer = gdeep.SGD(RatesFrom(str(tmp_path)))
    found = provenance(labelled(9), optimizer, callbacks=[add_path], checkpoint=tmp_path / "r.pkl")
    assert "RatesFrom" in repr(found)
    for private in ("/", f"'{getpass.getuser()}'", f"'{socket.gethostname()}'", " at 0x"):
        assert private not in repr(found)
