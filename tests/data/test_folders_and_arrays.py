import gzip
import io
import struct
import zipfile

import numpy as np
import pytest
from PIL import Image

import gdeep
from gdeep import InputError

read, predict = gdeep.datasets.read, gdeep.datasets.predict


@pytest.fixture
def folder(tmp_path):
    pictures = {
        "red/a.JPG": Image.new("RGB", (300, 150), (255, 0, 0)),
        "red/b.png": Image.new("RGB", (20, 10), (255, 0, 0)).convert("P"),
        "red/more/c.tif": Image.new("CMYK", (200, 100), (0, 255, 255, 0)),
        "grey/d.png": Image.new("L", (128, 64), 90),
        "grey/e.webp": Image.new("RGBA", (500, 500), (90, 90, 90, 255)),
        ".thumbnails/f.png": Image.new("L", (5, 5)),
        "__MACOSX/red/a.png": Image.new("L", (5, 5)),
    }
    for name, picture in pictures.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / name)
    for name in ("red/._a.JPG", "red/.DS_Store", "grey/Thumbs.db", "grey/notes.txt"):
        (tmp_path / name).write_text("no picture")
    (tmp_path / "red/more/up").symlink_to(tmp_path)
    return tmp_path


def test_folders_that_link_to_each_other_are_not_read_round_and_round(folder):
    (folder / "red/other").symlink_to(folder / "grey")
    (folder / "grey/other").symlink_to(folder / "red")
    assert np.bincount(read(folder).y).tolist() == [5, 5]


def test_a_folder_as_it_really_is(folder, caplog):
    data = read(folder)
    assert (data.x.shape, data.x.dtype) == ((5, 32, 64, 3), np.uint8)
    assert (data.schema["classes"], data.y.tolist()) == (["grey", "red"], [0, 0, 1, 1, 1])
    colours = [[90, 90, 90]] * 2 + [[255, 0, 0]] * 3
    np.testing.assert_allclose(data.x.mean(axis=(1, 2)), colours, atol=3)
    assert caplog.messages == ["passed over what is no picture of a class: 'grey/notes.txt'"]
    assert read(folder, image_shape=(4, 6, 1)).x.shape == (5, 4, 6, 1)


def test_grey_pictures_keep_their_pixels_and_their_order(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (90, 7, 9), np.uint8)
    for i, picture in enumerate(pixels):
        (folder := tmp_path / ("2", "10")[i // 45]).mkdir(exist_ok=True)
        Image.fromarray(picture).save(folder / f"{i:02}.png")
    data = read(tmp_path)
    assert data.schema["classes"] == ["2", "10"]
    by_class = np.concatenate([data.x[data.y == 0], data.x[data.y == 1]])
    np.testing.assert_array_equal(by_class[..., 0], pixels)


def test_every_broken_picture_is_named(folder):
    (folder / "red/cut.jpg").write_bytes((folder / "red/a.JPG").read_bytes()[:700])
    (folder / "grey/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(InputError, match=r"phone\.HEIC.*cut\.jpg"):
        read(folder, image_shape=(8, 8))


def test_folders_that_are_no_classes_are_refused(folder):
    with pytest.raises(InputError, match="over the limit of 8 GiB"):
        read(folder, image_shape=(40_000, 40_000))
    with pytest.raises(InputError, match="a subfolder of pictures for each"):
        read(folder / "grey")
    (folder / "red").rename(folder / "train")
    (folder / "grey").rename(folder / "Test")
    with pytest.raises(InputError, match="not classes; give one of those"):
        read(folder)


def test_a_model_names_pictures_and_keeps_its_class_numbers(folder):
    model = gdeep.Sequential([gdeep.GlobalAvgPool2D(), gdeep.Dense(2)], (32, 64, 3))
    model.set_weights([np.array([[0, 1], [2, 0], [0, 0]]), np.zeros(2)])
    model.metadata["schema"] = read(folder).schema
    assert predict(model, folder / "red/a.JPG").answers == ["red"]
    assert predict(model, folder / "grey").answers == ["grey", "grey"]
    (folder / "grey").rename(folder / ".grey")
    (folder / "red").rename(folder / "RED")
    assert read(folder, model=model).y.tolist() == [1, 1, 1]
    (folder / ".grey").rename(folder / "blue")
    with pytest.raises(InputError, match="subfolder 'blue', but the model's classes"):
        read(folder, model=model)


X = np.arange(6 * 2 * 3, dtype=np.uint8).reshape(6, 2, 3)
Y = np.array([7, 3, 7, 3, 3, 3], np.uint8)


@pytest.mark.parametrize(
    ("arrays", "label", "classes"),
    [
        ({"X": X, "y": Y}, None, ["3", "7"]),
        ({"x_train": X, "y_train": Y[:, None], "x_test": X[:1], "y_test": Y[:1]}, None, ["3", "7"]),
        ({"scans": X, "kind": np.where(Y == 7, "odd", "even")}, "kind", ["even", "odd"]),
        ({"images": X, "labels": np.eye(2)[Y // 7]}, None, ["0", "1"]),
    ],
)
def test_npz(tmp_path, arrays, label, classes):
    np.savez_compressed(tmp_path / "data.npz", **arrays)
    data = read(tmp_path / "data.npz", label)
    np.testing.assert_array_equal(data.x, X[..., None])
    assert (data.schema["classes"], data.y.tolist()) == (classes, [1, 0, 1, 0, 0, 0])


def test_idx_finds_its_labels(tmp_path):
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, *X.shape) + X.tobytes()))
    with pytest.raises(InputError, match="no file of labels"):
        read(path)
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(
        struct.pack(">2I", 0x801, 6) + Y.tobytes()
    )
    data = read(path)
    np.testing.assert_array_equal(data.x, X[..., None])
    assert data.y.tolist() == [1, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, "needs arrays named x and y but has 'a', 'b'"),
        ({"x": X, "y": Y[:5]}, r"one label for each of 6 rows but has shape \(5,\)"),
        ({"x": X, "y": Y.astype(object)}, "Object arrays cannot be loaded"),
    ],
)
def test_a_bad_npz_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "data.npz")


def test_a_declared_size_is_checked_before_it_is_allocated(tmp_path):
    header = io.BytesIO()
    declared = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, declared)
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    with pytest.raises(InputError, match="over the limit of 8 GiB"):
        read(tmp_path / "data.npz")


def test_axes_in_another_order_are_refused():
    model = gdeep.Sequential([gdeep.Flatten(), gdeep.Dense(2)], (3, 2, 1))
    with pytest.raises(InputError, match=r"rows of shape \(3, 2, 1\) but x has .* \(2, 3\)"):
        predict(model, X)
