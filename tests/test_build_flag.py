"""GMAT_BACKEND at build time, through the same build hooks that pip calls."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_FILE = "gmat/default_backend.txt"


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    leftovers = shutil.ignore_patterns("__pycache__", "default_backend.txt")
    for package in ("gdeep", "gmat"):
        shutil.copytree(ROOT / package, copy / package, ignore=leftovers)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in"):
        shutil.copy(ROOT / name, copy)
    (copy / "README.md").touch()
    return copy


def run_python(code, folder, backend):
    env = {name: value for name, value in os.environ.items() if name != "GMAT_BACKEND"}
    if backend is not None:
        env["GMAT_BACKEND"] = backend
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


def try_build(checkout, kind, backend=None, settings=None):
    out = tempfile.mkdtemp(dir=checkout.parent)
    code = f"from setuptools import build_meta; build_meta.build_{kind}({out!r}, {settings!r})"
    return run_python(code, checkout, backend), list(Path(out).iterdir())


def build(checkout, kind, backend=None, settings=None):
    result, files = try_build(checkout, kind, backend, settings)
    assert result.returncode == 0, result.stderr
    (built,) = files
    return built


def default_in(wheel):
    return zipfile.Path(wheel, DEFAULT_FILE).read_text()


def test_a_plain_build_after_a_cuda_build_is_a_cpu_build(checkout):
    assert default_in(build(checkout, "wheel", "cuda")) == "cuda"
    assert not (checkout / DEFAULT_FILE).exists()
    assert default_in(build(checkout, "wheel")) == "cpu"


def test_an_editable_install_takes_the_flag_and_passes_it_to_no_later_build(checkout):
    build(checkout, "editable", "cuda")
    assert (checkout / DEFAULT_FILE).read_text() == "cuda"

    assert default_in(build(checkout, "wheel")) == "cpu"
    with tarfile.open(build(checkout, "sdist")) as sdist:
        assert not [name for name in sdist.getnames() if name.endswith(DEFAULT_FILE)]
    assert (checkout / DEFAULT_FILE).read_text() == "cuda"

    build(checkout, "editable")
    assert (checkout / DEFAULT_FILE).read_text() == "cpu"


def test_a_strict_editable_install_takes_the_flag(checkout):
    build(checkout, "editable", "cuda", {"editable_mode": "strict"})
    (linked,) = checkout.glob(f"build/__editable__*/{DEFAULT_FILE}")
    assert linked.read_text() == "cuda"


def test_an_unknown_backend_fails_the_build(checkout):
    result, files = try_build(checkout, "wheel", "gpu")
    assert result.returncode != 0
    assert "must be one of cpu, cuda, numpy but is 'gpu'" in result.stderr
    assert files == []


def test_the_wheel_holds_every_file_of_both_packages(checkout):
    sources = {
        path.relative_to(checkout).as_posix() for path in checkout.glob("*/**/*") if path.is_file()
    }
    with zipfile.ZipFile(build(checkout, "wheel")) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert shipped == sources | {DEFAULT_FILE}


def test_gmat_uses_the_built_default_unless_the_variable_overrides_it(checkout, tmp_path):
    site = tmp_path / "site"
    shutil.unpack_archive(build(checkout, "wheel", "numpy"), site, "zip")
    for backend, expected in [(None, "numpy"), ("cpu", "cpu")]:
        result = run_python(
            "import gmat; print(gmat.__file__, gmat.backend(), sep='\\n')", site, backend
        )
        assert result.stdout.splitlines() == [str(site / "gmat/__init__.py"), expected], (
            result.stderr
        )
