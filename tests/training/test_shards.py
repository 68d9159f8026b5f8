"""Ranks that differ, ranks that hold their own rows, and data larger than memory."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun
from test_killed_runs import ENV

import gmat
from gdeep.data.dealing import ShardDealer


def test_three_ranks(tmp_path):
    job = mpirun(3, [Path(__file__).with_name("shard_cases.py"), tmp_path], 240, ENV)
    assert job.returncode == 0, job.stderr
    assert "wait" in job.stderr.splitlines()[-1]


def test_any_shards_are_dealt_in_full_batches_with_every_row_once():
    rng = np.random.default_rng(0)
    for _ in range(300):
        counts = [1, *rng.integers(0, rng.choice([2, 9, 70]), rng.integers(1, 6)).tolist()]
        size = int(rng.integers(1, 40))
        dealers = [ShardDealer(counts, size, 0, rank) for rank in range(len(counts))]
        dealt, step = [[] for _ in counts], 0
        while step < dealers[0].steps:
            count, rows = dealers[0].steps_alike(step), min(size, sum(counts) - step * size)
            assert [place for d in dealers for place in d.batch(step).mine] == list(range(rows))
            for dealer, mine in zip(dealers, dealt, strict=True):
                assert dealer.batch(step + count - 1) == dealer.batch(step)
                mine += dealer.held(0, step, count).ravel().tolist()
            step += count
        assert [sorted(mine) for mine in dealt] == [list(range(count)) for count in counts]


CAP = 320 << 20
UNDER_A_CAP = f"""
import re, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import numpy as np, gdeep
path, rows = sys.argv[1], 10 * {CAP} // 65536
y = np.arange(rows) % 2
if path.endswith("h5"):
    import h5py
    x = h5py.File(path)["x"]
else:
    x = np.load(path, mmap_mode="r")
train, test = gdeep.Dataset(x, y).split(0.95)
trainer = gdeep.Trainer(gdeep.Sequential([gdeep.Dense(2)], 16384), gdeep.SGD(0.5))
history = trainer.fit(train, validation=test, progress=False, checkpoint=path + ".pkl")
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(history[0]["val_accuracy"], peak)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and /proc")
@pytest.mark.skipif(gmat.backend() == "cuda", reason="CUDA cannot start under so small a cap")
@pytest.mark.parametrize("name", ["x.npy", pytest.param("x.h5", marks=pytest.mark.soak)])
def test_data_of_ten_times_a_memory_cap_trains_under_it(name, tmp_path):
    """The limit binds allocations; the peak resident size counts mapped pages too."""
    shape, path = (10 * CAP // 65536, 16384), tmp_path / name
    signs = np.arange(shape[0]) % 2 * 2.0 - 1
    if name == "x.npy":  # mostly holes, which take no disk
        start = np.lib.format.open_memmap(path, "w+", np.float32, shape).offset
    else:
        with pytest.importorskip("h5py").File(path, "w") as file:
            x = file.create_dataset("x", shape, np.float32, fill_time="never")
            x[0, 0] = 0
            start = x.id.get_offset()
    with path.open("r+b", buffering=0) as file:
        for row, sign in enumerate(signs):
            file.seek(start + row * 65536)
            file.write(np.float32(sign).tobytes())
    try:
        job = subprocess.run(
            [sys.executable, "-c", UNDER_A_CAP, path], capture_output=True, text=True
        )
    finally:
        path.unlink()
    assert job.returncode == 0, job.stderr
    accuracy, peak_kilobytes = map(float, job.stdout.split())
    assert accuracy == 1
    assert peak_kilobytes * 1024 < CAP
