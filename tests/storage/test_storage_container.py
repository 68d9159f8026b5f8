import errno
import hashlib
import io
import os
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gdeep.errors import InputError, ModelFileError
from gdeep.storage import check_writable, container

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write(path, content):
    container.write(path, "model", 1, content)


def read(path):
    return container.read(path, "model", 1)


def sealed(content_opcodes):
    """A file with a right checksum around any pickle opcodes, built from the documentation."""
    body = (
        b"\x80\x04}(\x8c\x06format\x8c\x0bgdeep model\x8c\x07versionK\x01\x8c\x07content"
        + content_opcodes
        + b"\x8c\x08checksumC\x20"
    )
    return body + hashlib.sha256(body).digest() + b"u."


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.pkl"


def test_values_keep_their_types(path):
    shared = [1, "a"]
    content = {
        "scalars": [None, True, -3, 2**63 - 1, -(2**100), 0.1, float("inf"), "ü", b"\0"],
        "nested": (1, [2, (3,)], {4: (), "x": shared}, shared),
    }
    write(path, content)
    assert repr(read(path)) == repr(content)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12, dtype=np.float32).reshape(3, 4).T,
        np.array([1.5, -2], ">f8"),
        np.array(7, np.int64),
        np.zeros((0, 3), np.uint8),
        np.array([True, False]),
    ],
)
def test_arrays_come_back_equal_and_writable(path, array):
    write(path, array)
    loaded = read(path)
    np.testing.assert_array_equal(loaded, array.astype(array.dtype.name), strict=True)
    assert loaded.flags.writeable


def test_file_is_the_documented_pickle_without_globals(path):
    class NoGlobals(pickle.Unpickler):
        def find_class(self, module, name):
            raise AssertionError(name)

    write(path, {"rate": np.float32(0.5), "weights": np.array([1, 2], np.float32)})
    data = path.read_bytes()
    weights = {"$array": "<f4", "shape": [2], "data": struct.pack("<2f", 1, 2)}
    assert NoGlobals(io.BytesIO(data)).load() == {
        "format": "gdeep model",
        "version": 1,
        "content": {"rate": 0.5, "weights": weights},
        "checksum": hashlib.sha256(data[:-34]).digest(),
    }
    path.write_bytes(sealed(b"K\x07"))
    assert read(path) == 7


def test_the_bytes_are_those_of_protocol_4_wherever_a_frame_ends(path):
    large = np.arange(300_000, dtype="<f4")
    for size in range(2**16 - 110, 2**16 + 1, 5):
        write(path, [large, "x" * size])
        data, stream = path.read_bytes(), io.BytesIO()
        array = {"$array": "<f4", "shape": [300_000], "data": large.tobytes()}
        plain = {"format": "gdeep model", "version": 1, "content": [array, "x" * size]}
        pickler = pickle.Pickler(stream, protocol=4)
        pickler.fast = True
        pickler.dump(plain | {"checksum": hashlib.sha256(data[:-34]).digest()})
        assert data == stream.getvalue()


def test_an_array_that_changes_while_it_is_saved_leaves_a_whole_file(path, monkeypatch):
    array = np.zeros(1_000_000, np.float32)
    monkeypatch.setattr(container, "start_syncing", lambda _: np.add(array, 1, out=array))
    write(path, array)
    assert np.unique(read(path)).tolist() == [0, 1, 2, 3]


def test_every_altered_byte_and_every_cut_is_refused(path):
    write(path, {"shape": (2, 3), "weights": np.ones(6, np.float32)})
    data = path.read_bytes()
    for position in range(len(data)):
        for bits in (0x01, 0x80, 0xFF):
            altered = bytearray(data)
            altered[position] ^= bits
            path.write_bytes(altered)
            with pytest.raises(ModelFileError, match=r"net\.pkl"):
                read(path)
        path.write_bytes(data[:position])
        with pytest.raises(ModelFileError, match="cut short" if position else "empty"):
            read(path)
    path.write_bytes(data + b"\n")
    with pytest.raises(ModelFileError, match="checksum does not match"):
        read(path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\x03\x04" + bytes(200), "not a gdeep model"),
        (pickle.dumps({"weights": [1.0]}), "not a gdeep model"),
        (pickle.dumps(np.ones(100)), "not a gdeep model"),
        (pickle.dumps({"format": "gdeep model", "version": 2}), "version 2, newer"),
        (pickle.dumps({"format": "gdeep checkpoint", "version": 1}), "checkpoint"),
        (sealed(b"]\x94h\x00a"), "not plain data"),
        (sealed(b"N\x85"), "not plain data"),
        (sealed(b"\x8a\x09" + b"\x01" * 9), "64 bits"),
        (sealed(b"\x8e" + struct.pack("<Q", 2**50)), "not a valid"),
        (sealed(b"]" * 50_000 + b"a" * 49_999), "not a valid"),
        (sealed(b"}(\x8c\x06$array\x8c\x02|O\x8c\x05shape]\x8c\x04dataC\x00u"), "malformed"),
        (sealed(b"}(\x8c\x06$array\x8c\x03<f4\x8c\x05shape]K\x09a\x8c\x04dataC\x00u"), "shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(path, data, cause):
    path.write_bytes(data)
    with pytest.raises(ModelFileError, match=rf"net\.pkl.*{cause}"):
        read(path)


def test_loading_runs_no_code(path, tmp_path):
    trace = tmp_path / "ran"
    path.write_bytes(sealed(b"cos\nmkdir\n(V" + trace.as_posix().encode() + b"\ntR"))
    with pytest.raises(ModelFileError, match="GLOBAL"):
        read(path)
    assert not trace.exists()


def test_missing_file_is_named(path):
    with pytest.raises(ModelFileError, match=r"net\.pkl: No such file"):
        read(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"settings": {"f": len}}, r"\['settings'\]\['f'\] is a builtin"),
        (np.array(["a"]), "array of numbers"),
        ({"$tuple": []}, "has the key"),
        ({(1, 2): 3}, "has the key"),
        ([0] * 200, "over 100 values"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(path, monkeypatch, content, cause):
    monkeypatch.setattr(container, "MAX_OPCODES", 100)
    write(path, "old")
    with pytest.raises(ModelFileError, match=cause):
        write(path, content)
    assert read(path) == "old"


def test_full_disk_keeps_the_old_file_and_leaves_nothing(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write(path, "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelFileError, match="No space left"):
        write(path, "new")
    assert read(path) == "old"
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_writers_at_once_leave_one_whole_file(path):
    def write_and_read(number):
        write(path, np.full(100_000, number))
        return len(np.unique(read(path)))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(24))) == {1}
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_saving_keeps_links_and_modes(path, tmp_path):
    write(path, "old")
    path.chmod(0o640)
    link = tmp_path / "latest.pkl"
    link.symlink_to(path)
    write(link, "new")
    assert link.is_symlink()
    assert read(path) == "new"
    assert path.stat().st_mode & 0o777 == 0o640


def test_check_writable_changes_nothing(path):
    check_writable(path)
    assert not list(path.parent.iterdir())
    path.write_bytes(b"old")
    check_writable(path)
    assert path.read_bytes() == b"old"


@posix_only
def test_check_writable_refuses_two_names_of_one_file(path, tmp_path):
    other = tmp_path / "other.pkl"
    check_writable(path, None, other, inputs=[tmp_path / "data.csv"])
    with pytest.raises(InputError, match="are one file"):
        check_writable(path, f"{tmp_path}/./net.pkl")
    path.write_bytes(b"old")
    other.hardlink_to(path)
    with pytest.raises(InputError, match=r"would overwrite the input .*other\.pkl"):
        check_writable(path, inputs=[other])


@posix_only
def test_a_file_is_read_from_a_pipe(path):
    write(path, [1, "a" * 500])
    out, into = os.pipe()
    with open(out, "rb"):
        with open(into, "wb") as pipe:
            pipe.write(path.read_bytes())
        assert read(f"/dev/fd/{out}") == [1, "a" * 500]


@posix_only
def test_check_writable_names_the_obstacle(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for target, cause in [
        (tmp_path, "names a folder"),
        (f"{tmp_path}/new/", "names a folder"),
        (tmp_path / "absent" / "net.pkl", "no folder"),
        (tmp_path / "pipe", "not a regular file"),
        (tmp_path / ("x" * 300), "too long"),
    ]:
        with pytest.raises(ModelFileError, match=cause):
            check_writable(target)
