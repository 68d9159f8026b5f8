import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import gdeep

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(folder, script, *arguments):
    command = [sys.executable, EXAMPLES / script, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    layers = [gdeep.Rescale(1 / 255), gdeep.Flatten(), gdeep.Dense(128), gdeep.ReLU()]
    model = gdeep.Sequential(
        [*layers, gdeep.Dense(10), gdeep.Softmax()], input_shape=(28, 28, 1), seed=0
    )
    train, _ = gdeep.datasets.mnist_sample()
    gdeep.Trainer(model, gdeep.Momentum(0.1)).fit(train, epochs=10, progress=False)
    gdeep.save(model, folder / "mnist.pkl")
    run(folder, "draw_digit.py", "five.jpg").check_returncode()
    return folder


def test_drawn_five_is_named(folder):
    result = run(folder, "predict_jpeg.py", "five.jpg")
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"five\.jpg: 5 \(confidence \d+\.\d%\)\n", result.stdout)


def test_bad_photo_does_not_hide_the_others(folder):
    Image.new("L", (50, 50), 255).save(folder / "blank.jpg")
    result = run(folder, "predict_jpeg.py", "blank.jpg", "five.jpg")
    assert result.returncode == 1
    assert result.stdout.startswith("five.jpg: 5 ")
    assert "blank.jpg looks blank" in result.stderr


def test_missing_model_is_one_line(folder):
    result = run(folder, "predict_jpeg.py", "five.jpg", "--model", "absent.pkl")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "absent.pkl" in line


def test_show_draws_a_row_for_each_photo(folder):
    pytest.importorskip("matplotlib")
    result = run(folder, "predict_jpeg.py", "five.jpg", "five.jpg", "--show", "seen.png")
    assert result.returncode == 0, result.stderr
    with Image.open(folder / "seen.png") as picture:
        assert (picture.format, picture.size) == ("PNG", (900, 560))
        assert (
            picture.convert("L").getpixel((385, 50)) == 0
        )  # the black field of the network's view


def test_show_never_replaces_a_photo(folder):
    before = (folder / "five.jpg").read_bytes()
    result = run(folder, "predict_jpeg.py", "five.jpg", "--show", "./five.jpg")
    assert result.returncode == 1
    assert "would overwrite" in result.stderr
    assert (folder / "five.jpg").read_bytes() == before
