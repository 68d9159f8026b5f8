import gzip
import hashlib
import http.server
import os
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gdeep.data import datasets
from gdeep.data.idx import read_idx
from gdeep.errors import InputError

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 28, 28), np.uint8)
LABELS = np.array([3, 1, 4, 1, 5], np.uint8)


def idx(array):
    return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()


FILES = {
    "train-images-idx3-ubyte": idx(IMAGES[:3]),
    "train-labels-idx1-ubyte": idx(LABELS[:3]),
    "t10k-images-idx3-ubyte": idx(IMAGES[3:]),
    "t10k-labels-idx1-ubyte": idx(LABELS[3:]),
}
DOWNLOADS = {f"{name}.gz": gzip.compress(data) for name, data in FILES.items()}


def assert_is_the_data(train, test):
    np.testing.assert_array_equal(train.x, IMAGES[:3, ..., None], strict=True)
    np.testing.assert_array_equal(test.x, IMAGES[3:, ..., None], strict=True)
    np.testing.assert_array_equal(np.r_[train.y, test.y], LABELS.astype(np.int64), strict=True)
    assert train.x.flags.writeable


def fill(folder, files):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("GDEEP_DATA", str(tmp_path))
    monkeypatch.setenv("GDEEP_OFFLINE", "1")
    return tmp_path


@pytest.fixture
def serve(root, monkeypatch):
    """Point MNIST at mirrors on a loopback server, and return the list of its requests."""
    requests = []

    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            _, mirror, name = self.path.split("/")
            if mirror == "slow":
                time.sleep(1)  # Until every caller is waiting for this download.
            self.send_response(200 if mirror in ("good", "corrupt") else 404)
            self.end_headers()
            self.wfile.write(DOWNLOADS[name] if mirror == "good" else b"<html>")

        def log_message(self, *args):
            pass

    def point_at(*mirrors):
        source = replace(
            datasets._MNIST,
            mirrors=tuple(f"http://127.0.0.1:{server.server_port}/{name}/" for name in mirrors),
            checksums=tuple(hashlib.sha256(data).hexdigest() for data in DOWNLOADS.values()),
        )
        monkeypatch.setattr(datasets, "_MNIST", source)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GDEEP_OFFLINE", "0")
        return requests

    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield point_at
        server.shutdown()


@pytest.mark.parametrize(
    "files",
    [
        FILES,
        DOWNLOADS,
        {f"{name}.gz": data for name, data in FILES.items()},
        {name.replace("-idx", ".idx"): data for name, data in FILES.items()},
    ],
    ids=["plain", "gzip", "unpacked by a browser", "unpacked with a dot"],
)
def test_files_are_read_and_nothing_is_written(root, files):
    fill(root / "fashion-mnist", files)
    assert_is_the_data(*datasets.fashion_mnist())
    assert {path.name for path in root.rglob("*")} == {"fashion-mnist", *files}


def test_offline_error_says_where_to_put_what(root):
    with pytest.raises(datasets.DataUnavailableError) as caught:
        datasets.mnist()
    assert all(text in str(caught.value) for text in (str(root / "mnist"), *DOWNLOADS))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "cut short"),
        (b"<html>", "not an IDX file"),
        (idx(IMAGES[:3])[:-1], "cut short"),
        (idx(IMAGES[:3]) + b"\0", "more data"),
        (gzip.compress(idx(IMAGES[:3]))[:-20], "ended before"),
        (gzip.compress(idx(IMAGES[:3]))[:-8] + bytes(8), "CRC"),
        (struct.pack(">4I", 0x803, 2**31, 28, 28), "limit"),
        (idx(LABELS), "should hold uint8 pictures"),
        (idx(IMAGES), "one for each picture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_file_is_named_and_is_no_reason_to_fall_back(root, data, cause):
    fill(root / "mnist", FILES | {"train-images-idx3-ubyte": data})
    with pytest.raises(InputError, match=cause) as caught:
        datasets.mnist()
    assert "train-images-idx3-ubyte" in str(caught.value)
    assert not isinstance(caught.value, datasets.DataUnavailableError)


def test_idx_numbers_are_big_endian(tmp_path):
    (tmp_path / "x").write_bytes(struct.pack(">2I2f", 0xD01, 2, 1.5, -2))
    np.testing.assert_array_equal(read_idx(tmp_path / "x"), np.float32([1.5, -2]), strict=True)


def test_many_callers_download_each_file_once(serve):
    requests = serve("good")
    with ThreadPoolExecutor(4) as pool:
        for train, test in pool.map(lambda _: datasets.mnist(), range(4)):
            assert_is_the_data(train, test)
    datasets.mnist()
    assert requests == [f"/good/{name}" for name in DOWNLOADS]


def test_bad_mirrors_are_passed_over(serve):
    serve("absent", "corrupt", "good")
    assert_is_the_data(*datasets.mnist())


def test_corrupt_download_is_not_kept_and_a_later_call_tries_again(serve, root):
    serve("corrupt")
    with pytest.raises(datasets.DataUnavailableError, match="wrong checksum"):
        datasets.mnist()
    assert not list((root / "mnist").glob("[!.]*"))
    serve("good")
    assert_is_the_data(*datasets.mnist())


def test_callers_that_waited_share_one_failure(serve):
    requests = serve("slow")
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(datasets.mnist) for _ in range(3)]
    assert all(isinstance(call.exception(), datasets.DataUnavailableError) for call in calls)
    assert len(requests) == 1


def test_folder_that_cannot_be_made_counts_as_unavailable(serve, root):
    serve("good")
    (root / "mnist").touch()
    with pytest.raises(datasets.DataUnavailableError, match="GDEEP_DATA"):
        datasets.mnist()


def test_sample_is_balanced():
    train, test = datasets.mnist_sample()
    assert (train.x.shape, train.x.dtype) == ((4000, 28, 28, 1), np.uint8)
    assert np.bincount(train.y).tolist() == [400] * 10
    assert np.bincount(test.y).tolist() == [100] * 10


def test_real_mnist_holds_the_sample(monkeypatch):
    if not Path(os.environ.get("GDEEP_DATA", "absent"), "mnist").is_dir():
        pytest.skip("GDEEP_DATA holds no mnist folder")
    monkeypatch.setenv("GDEEP_OFFLINE", "1")
    train, test = datasets.mnist()
    assert (len(train.x), len(test.x)) == (60_000, 10_000)
    assert train.y[:5].tolist() == [5, 0, 4, 1, 9]
    for whole, part in zip((train, test), datasets.mnist_sample(), strict=True):
        for digit in range(10):
            rows = part.x[part.y == digit]
            np.testing.assert_array_equal(whole.x[whole.y == digit][: len(rows)], rows)
