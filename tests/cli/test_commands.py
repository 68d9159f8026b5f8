import csv
import getpass
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun
from PIL import Image

import gdeep
import gmat
from benchmarks.scaling import launchers
from gdeep.cli.main import main

NAMES = ["=1+1", "-1", "Zürich, CH"]


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture
def command(capsys):
    """Run in this process. Gives the status, stdout (parsed, with --json) and stderr."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments and out else out, err

    return run


def python(*arguments, **keywords):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **keywords)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has data.csv, whose class follows from its size, and a model of it."""
    folder = tmp_path_factory.mktemp("commands")
    rng = np.random.default_rng(0)
    rows = [
        [f"@{i}", round(1000 * (i % 3) + rng.normal(0, 99), 2), "ab"[i % 2], NAMES[i % 3]]
        for i in range(120)
    ]
    write_csv(folder / "data.csv", [["id", "size", "group", "kind"], *rows])
    done = python("-m", "gdeep", "train", "data.csv", "--label", "kind", cwd=folder)
    assert done.returncode == 0, done.stderr
    (folder / "printed.txt").write_text(done.stdout + done.stderr, "utf-8")
    return folder


def test_train_prints_its_choices(folder):
    printed = (folder / "printed.txt").read_text("utf-8")
    assert "classification of 'kind' into 3 classes" in printed
    assert "102 to train on, 18 to validate" in printed
    assert "left out 'id' (an identifier)" in printed
    assert "--hidden 256 256" in printed


def test_evaluate(folder, command):
    _, result, _ = command("evaluate", folder / "model.pkl", folder / "data.csv", "--json")
    assert (result["rows"], result["accuracy"]) == (120, 1)
    assert result["confusion"] == (40 * np.eye(3)).tolist()
    assert set(result["classes"]) == set(NAMES)


def test_predict_writes_names_that_a_spreadsheet_takes_as_text(folder, command, tmp_path):
    out = tmp_path / "answers.csv"
    assert command("predict", folder / "model.pkl", folder / "data.csv", "--out", out)[0] == 0
    with out.open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["row"], row["id"], row["prediction"]) for row in csv.DictReader(file)]
    assert rows[:3] == [("2", "'@0", "'=1+1"), ("3", "'@1", "-1"), ("4", "'@2", "Zürich, CH")]
    assert len(rows) == 120


def test_a_bad_input_does_not_hide_the_others(folder, command, tmp_path):
    write_csv(tmp_path / "good.csv", [["Group", "SIZE"], ["b", 2000]])
    write_csv(tmp_path / "bad.csv", [["group", "weight"], ["b", 2000]])
    inputs = tmp_path / "bad.csv", tmp_path / "good.csv"
    status, result, err = command("predict", folder / "model.pkl", *inputs, "--json")
    (answer,) = result["predictions"]
    assert (status, answer["prediction"]) == (1, NAMES[2])
    assert sum(answer["probabilities"].values()) == pytest.approx(1, abs=1e-5)
    assert err.count("\n") == 1
    assert "bad.csv has no column 'size'" in err


def test_export_agrees_with_the_model(folder, command, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    _, result, _ = command("export", folder / "model.pkl", tmp_path / "model.onnx", "--json")
    assert result["input"] == {"dtype": "float64", "shape": ["rows", 3]}
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", None, ["CPUExecutionProvider"])
    x = np.array([[0.0, 1, 0], [1500, 0, 1]])
    expected = gdeep.load(folder / "model.pkl").predict(x)
    np.testing.assert_allclose(session.run(None, {"input": x})[0], expected, rtol=0, atol=1e-5)


def test_info_on_a_model_names_no_person_or_place(folder, command):
    _, result, _ = command("info", folder / "model.pkl", "--json")
    assert (result["provenance"]["data"]["rows"], result["provenance"]["ranks"]) == (102, 1)
    assert result["provenance"]["data"]["fingerprint"] in command("info", folder / "model.pkl")[1]
    text = json.dumps(result)
    assert str(folder) not in text
    assert not {getpass.getuser(), socket.gethostname()} & set(text.replace("/", '"').split('"'))


def test_info_tells_a_launcher_that_fits_from_one_that_does_not(command, tmp_path, monkeypatch):
    launcher = Path(launchers.mpirun() or pytest.skip("no mpirun"))
    monkeypatch.setenv("PATH", str(launcher.parent), prepend=os.pathsep)
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(name, "1")
    _, facts, _ = command("info", "--json")
    assert (facts["backend"], facts["threads"]) == (gmat.backend(), gmat.threads())
    assert "MPI" in facts["mpi"]["library"]
    assert facts["mpi"]["fit"] is True
    # A foreign launcher starts two jobs of one rank each.
    (tmp_path / "mpirun").write_text('#!/bin/sh\nshift 2\n"$@"\n"$@"\n')
    (tmp_path / "mpirun").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert command("info", "--json")[1]["mpi"]["fit"] is False


@pytest.mark.parametrize("link", [os.symlink, os.link, None])
@pytest.mark.parametrize(
    "words",
    [
        "train data.csv --label kind --out >data.csv",
        "train data.csv --label kind --out other.pkl --checkpoint >data.csv",
        "predict model.pkl data.csv --out >data.csv",
        "predict model.pkl data.csv --out >model.pkl",
        "export model.pkl >model.pkl",
    ],
)
def test_no_output_overwrites_an_input(folder, command, monkeypatch, tmp_path, words, link):
    monkeypatch.chdir(folder)
    arguments, name = words.split(">")
    before, out = (folder / name).read_bytes(), folder / name
    if link:
        link(out, out := tmp_path / "alias")
    status, _, err = command(*arguments.split(), out)
    assert (status, (folder / name).read_bytes()) == (1, before)
    assert "would overwrite the input" in err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("train absent.csv", 1, "cannot read absent.csv: No such file"),
        ("train data.csv", 1, "with --label; its columns are 'id', 'size'"),
        ("train data.csv --label kind --epochs 0", 1, "--epochs must be"),
        ("train data.csv --label kind --validation 1", 1, "--validation must be"),
        ("train data.csv --label kind --filters 8", 1, "--filters needs pictures"),
        ("train data.csv --label kind --out no/m.pkl", 1, "there is no folder"),
        ("train data.csv --label kind --out a --checkpoint ./a", 1, "are one file"),
        ("train data.csv --image-shape 28", 2, "such as 28x28"),
        ("evaluate data.csv model.pkl", 1, "data.csv"),
        ("predict", 2, "MODEL, INPUT"),
    ],
)
def test_an_error_is_one_line(folder, command, monkeypatch, words, status, message):
    monkeypatch.chdir(folder)
    found, out, err = command(*words.split())
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert message in err


def test_a_missing_extra_names_its_install_command_before_training(folder):
    code = "import sys; sys.modules['matplotlib'] = None; import gdeep.cli.main as m; m.main()"
    words = "train data.csv --label kind --out other.pkl --report page.html"
    done = python("-c", code, *words.split(), cwd=folder)
    assert done.stderr == "error: gdeep.report needs Matplotlib; run: pip install matplotlib\n"


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "gdeep", "train", "--help")
    assert "--label" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    heavy = {"pyarrow", "pandas", "numba", "onnx", "matplotlib", "mpi4py", "cupy", "PIL"}
    assert not imported & heavy


def test_a_table_needs_neither_pandas_nor_pillow(folder, tmp_path):
    rows = [["size", "group", "at"], [2000, "b", "2024-01-01 10:00:00.123456789"]]
    write_csv(tmp_path / "new.csv", rows)
    arguments = "predict", folder / "model.pkl", tmp_path / "new.csv", "--json"
    done = python("-X", "importtime", "-m", "gdeep", *arguments)
    assert json.loads(done.stdout)["predictions"][0]["prediction"] == NAMES[2]
    assert " pyarrow.lib" in done.stderr
    assert " pandas.core" not in done.stderr and " PIL" not in done.stderr


@pytest.mark.parametrize("names", [["1.10", "1.1"], ["12e3", "0x10"], ["9" * 20, "NA"]])
def test_identifiers_come_back_as_they_were_written(folder, command, tmp_path, names):
    write_csv(tmp_path / "new.csv", [["ID", "size", "group"], *([n, 0, "a"] for n in names)])
    _, result, _ = command("predict", folder / "model.pkl", tmp_path / "new.csv", "--json")
    assert [answer["id"] for answer in result["predictions"]] == names


@pytest.mark.parametrize(("scale", "offset"), [(1e5, 3e5), (1e-12, 0), (10, 1.7e9)])
def test_a_target_is_learnt_in_any_units(command, tmp_path, scale, offset):
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    y = (x[:, 0] - 2 * abs(x[:, 1])) * scale + offset
    write_csv(tmp_path / "data.csv", [["a", "b", "y"], *np.c_[x, y].tolist()])
    flags = "--hidden", 64, "--out", tmp_path / "model.pkl", "--json"
    _, result, _ = command("train", tmp_path / "data.csv", *flags)
    assert result["task"] == "regression"
    assert result["validation"]["r2"] > 0.95
    (answer,) = gdeep.datasets.predict(gdeep.load(flags[3]), {"b": -0.5, "a": 0.5}).answers
    assert (answer - offset) / scale == pytest.approx(-0.5, abs=0.2)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes"])
@pytest.mark.filterwarnings("ignore")
def test_the_defaults_are_level_with_scikit_learn(command, tmp_path, name):
    datasets = pytest.importorskip("sklearn.datasets")
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.preprocessing import scale

    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    is_test = np.arange(len(x)) % 3 == 0
    for part, rows in (("train", ~is_test), ("test", is_test)):
        header = [*(f"x{i}" for i in range(x.shape[1])), "target"]
        write_csv(tmp_path / f"{part}.csv", [header, *np.c_[x, y][rows].tolist()])
    command("train", tmp_path / "train.csv", "--out", tmp_path / "model.pkl")
    _, ours, _ = command("evaluate", tmp_path / "model.pkl", tmp_path / "test.csv", "--json")
    kind, metric = (MLPRegressor, "r2") if name == "diabetes" else (MLPClassifier, "accuracy")
    x, y = scale(x), scale(y) if name == "diabetes" else y
    peer = kind(random_state=0).fit(x[~is_test], y[~is_test])
    assert ours[metric] > peer.score(x[is_test], y[is_test]) - 0.025  # one of iris's 50 rows


def test_pictures_from_a_folder_to_a_report(command, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for i in range(40):
        pixels = rng.integers(0, 60, (12, 12), np.uint8)
        pixels[rng.integers(12)] = 255
        (place := Path("lines", ("across", "down")[i % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.T if i % 2 else pixels).save(place / f"{i}.png")
    _, result, _ = command("train", tmp_path / "lines", "--report", "page.html", "--json")
    assert result["settings"]["filters"]
    assert result["validation"]["confusion"] == [[3, 0], [0, 3]]
    assert command("predict", "model.pkl", "lines/down/1.png")[1].startswith(
        "lines/down/1.png: down"
    )
    Path("lines/down/1.png").rename("lines/across/1.png")
    assert command("evaluate", "model.pkl", tmp_path / "lines", "--report", "page.html")[0] == 0
    assert 'alt="across/1.png"' in Path("page.html").read_text("utf-8")
    assert str(tmp_path) not in Path("page.html").read_text("utf-8")
    for words in ("train lines", "predict model.pkl lines"):
        assert "would overwrite" in command(*words.split(), "--out", "lines/down/3.png")[2]


def test_a_model_of_mnist_reads_a_photo(command, tmp_path):
    layers = [gdeep.Rescale(1 / 255), gdeep.Flatten(), gdeep.Dense(128), gdeep.ReLU()]
    model = gdeep.Sequential([*layers, gdeep.Dense(10)], (28, 28, 1))
    train, _ = gdeep.datasets.mnist_sample()
    gdeep.Trainer(model, gdeep.Momentum(0.1)).fit(train, epochs=10, progress=False)
    gdeep.save(model, tmp_path / "model.pkl")
    python(Path(__file__).parents[2] / "examples/draw_digit.py", tmp_path / "five.jpg")
    assert "five.jpg: 5 (" in command("predict", tmp_path / "model.pkl", tmp_path / "five.jpg")[1]


def test_three_ranks_train_as_one_does_and_speak_once(folder, command, tmp_path):
    words = ["train", folder / "data.csv", "--label", "kind", "--epochs", "3", "--json", "--out"]
    job = mpirun(3, ["-m", "gdeep", *words, tmp_path / "three.pkl"], timeout=200)
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("left out 'id'") == 1
    _, alone, _ = command(*words, tmp_path / "one.pkl")
    together = json.loads(job.stdout)
    assert together["validation"]["loss"] == pytest.approx(alone["validation"]["loss"], rel=1e-2)
    assert gdeep.load(tmp_path / "three.pkl").metadata["provenance"]["ranks"] == 3


def test_an_error_under_mpirun_is_told_once(folder):
    job = mpirun(2, ["-m", "gdeep", "train", "data.csv", "--label", "sort"], cwd=folder)
    assert job.returncode
    assert job.stderr.count("has no column 'sort'") == 1


def test_a_run_that_is_cut_short_resumes_to_the_same_model(folder, command, tmp_path):
    words = ["train", folder / "data.csv", "--label", "kind", "--out", tmp_path / "model.pkl"]
    assert command(*words)[0] == 0
    expected = gdeep.load(tmp_path / "model.pkl").get_weights()
    (tmp_path / "model.pkl").unlink()
    words += ["--checkpoint", tmp_path / "run"]
    assert command(*words, "--time-limit", 0.001)[0] == 75
    assert not (tmp_path / "model.pkl").exists()
    assert command(*words)[0] == 0
    for found, weights in zip(
        gdeep.load(tmp_path / "model.pkl").get_weights(), expected, strict=True
    ):
        np.testing.assert_array_equal(found, weights)
