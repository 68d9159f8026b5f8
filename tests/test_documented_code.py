"""Every fenced block of the README and of docs/ runs, or `NOT_CODE` says why it does not.

A page's Python blocks run in order as one program, after what the page takes as `GIVEN`. Each shell
block runs in bash, with `STAND_INS` for what a test cannot have. MNIST is the shipped sample.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

import gdeep
from benchmarks.scaling import launchers

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}

# By page and first line: the reason.
NOT_CODE = {}

STAND_INS = """
# It would need the network, or a GPU. `test_commands_in_the_text_exist` checks its extras.
pip() { :; }
# CI runs the targets, or their commands, itself.
make() { command make --dry-run --directory "$ROOT" "$@" >/dev/null; }
# Slurm, for a job of two tasks. To bash, the #SBATCH lines are comments.
srun() { shift; mpirun -np 2 "$@"; }
scontrol() { echo "scontrol $*"; }
# The real programs, wherever they are installed.
mpirun() { $LAUNCHER "$@"; }
gdeep() { python -m gdeep "$@"; }
"""

A_TRAINER = """
import gdeep
train = gdeep.Dataset([[0.0], [1.0]], [0, 1])
model = gdeep.Sequential([gdeep.Dense(2)], 1)
trainer = gdeep.Trainer(model, gdeep.SGD(0.1))
"""
GIVEN = {
    "checkpoints.md": A_TRAINER
    + "from pathlib import Path\nmy_batch = lambda _: (train.x, train.y)",
    "cluster.md": A_TRAINER + "my_rows = range(7)",
    "file-format.md": A_TRAINER,
}
NEEDS = {"library.md": ["sklearn"], "reports-and-export.md": ["matplotlib", "tensorboard"]}

# By page and language: what the blocks print, or write to a file.
_LEARNT = r"accuracy:? 0\.(88|89|9)"
RESULTS = {
    ("README.md", "python"): {"stdout": rf"\A.*{_LEARNT}"},
    ("README.md", "sh"): {"stdout": rf"(?s)test {_LEARNT}.*photo\.jpg: \d.*saved the model"},
    ("library.md", "python"): {"stdout": rf"\A.*{_LEARNT}"},
    ("cluster.md", "python"): {"stdout": "7 rows on 1 ranks", "timeline.json": "fit"},
    ("cluster.md", "sh"): {"stdout": rf"(?s)(test {_LEARNT}.*){{3}}"},
    ("command-line.md", "sh"): {"answers.csv": r"new\.csv,2,Gentoo,", "model.onnx": "Gentoo"},
    ("data.md", "python"): {"stdout": r"\A\['Gentoo'\]\n\Z"},
    ("data.md", "sh"): {"stdout": r"five\.jpg: \d .*\nother\.png: \d "},
    ("reports-and-export.md", "python"): {
        "report.html": "Scored on 1,000 rows",
        "model.onnx": "Gemm",
        "runs/first/*": "val_accuracy",
    },
}


class Block(NamedTuple):
    line: int  # of the opening fence
    language: str
    code: str


def blocks_in(text):
    """Also those in a list or a quotation, and those between tildes or longer fences."""
    fenced = r"^([ \t>]*)(`{3,}|~{3,})[ \t]*([^\s`]*)[^\n`]*\n(.*?)(?:^[ \t>]*\2|\Z)"
    return [
        Block(
            text.count("\n", 0, found.start()) + 1,
            found[3],
            "".join(line.removeprefix(found[1]) for line in found[4].splitlines(keepends=True)),
        )
        for found in re.finditer(fenced, text, re.MULTILINE | re.DOTALL)
    ]


def code_of(page, language):
    return [block for block in blocks_in(PAGES[page]) if block.language == language]


def pages_with(language):
    return sorted(page for page in PAGES if code_of(page, language))


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """The files that the pages expect their reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", folder / "examples")
    rows = "".join(f"{3000 + i},Dream,Adelie\n{5000 + i},Biscoe,Gentoo\n" for i in range(20))
    for name in ("penguins.csv", "more.csv", "table.csv"):
        (folder / name).write_text("mass,island,species\n" + rows)
    (folder / "new.csv").write_text("island,mass\nBiscoe,5100\n")
    hosts = (ROOT / "hostfile.example").read_text()
    (folder / "hostfile.example").write_text(re.sub(r"(?m)^\w.*", "localhost", hosts))
    run([sys.executable, "examples/draw_digit.py", "photo.jpg"], folder)
    shutil.copy(folder / "photo.jpg", folder / "other.png")
    layers = [gdeep.Rescale(1 / 255), gdeep.Flatten(), gdeep.Dense(10), gdeep.Softmax()]
    gdeep.save(gdeep.Sequential(layers, (28, 28, 1)), folder / "mnist.pkl")
    return folder


@pytest.fixture
def folder(readers_files, tmp_path):
    return shutil.copytree(readers_files, tmp_path / "reader")


def run(command, folder, status=0, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables |= {"PATH": path, "GDEEP_OFFLINE": "1", "GDEEP_DATA": str(folder)}
    job = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert job.returncode == status, job.stdout + job.stderr
    return job.stdout


def check_results(page, language, stdout, folder):
    for name, pattern in RESULTS.get((page, language), {}).items():
        files = (path.read_text("utf-8", errors="replace") for path in folder.glob(name))
        assert re.search(pattern, stdout if name == "stdout" else "".join(files)), (name, stdout)


def test_blocks_are_found_however_they_are_fenced():
    text = "a\n```sh\nx\n```\n- b\n  ~~~ python\n  y\n  ~~~\n````\n```\n````\n> ```c\n> z\n"
    expected = [(2, "sh", "x\n"), (6, "python", "y\n"), (9, "", "```\n"), (12, "c", "z\n")]
    assert blocks_in(text) == expected


def test_no_block_is_left_out():
    others = {
        (page, block.code.partition("\n")[0])
        for page, text in PAGES.items()
        for block in blocks_in(text)
        if block.language not in ("python", "sh")
    }
    assert others == set(NOT_CODE), "mark each block as python or sh, or list it in NOT_CODE"
    assert all(code_of(page, language) for page, language in RESULTS)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks(page, folder):
    for library in NEEDS.get(page, ()):
        pytest.importorskip(library)
    # Each line keeps its number, for the tracebacks.
    program = f"exec({GIVEN.get(page, '')!r})\n"
    for block in code_of(page, "python"):
        program += "\n" * (block.line - program.count("\n")) + block.code
    (folder / f"{page}.py").write_text(program, "utf-8")
    check_results(page, "python", run([sys.executable, f"{page}.py"], folder), folder)


@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell_blocks(page, folder):
    if not launchers.mpirun():
        pytest.skip("no mpirun")
    launcher = shlex.join(["timeout", "200", *launchers.python_on_one_host(1)[:-3]])
    stand_ins = STAND_INS.replace("$LAUNCHER", launcher)
    stdout = "".join(
        run(["bash", "-e", "-o", "pipefail", "-c", stand_ins + block.code], folder, ROOT=str(ROOT))
        for block in code_of(page, "sh")
    )
    check_results(page, "sh", stdout, folder)


def test_the_slurm_script_requeues_an_interrupted_job(tmp_path):
    (script,) = (block.code for block in code_of("cluster.md", "sh") if "#SBATCH" in block.code)
    interrupted = STAND_INS + "srun() { return 75; }\n"
    stdout = run(["bash", "-c", interrupted + script], tmp_path, status=75, SLURM_JOB_ID="12")
    assert stdout == "scontrol requeue 12\n"


def test_commands_in_the_text_exist():
    """The benchmarks take too long to run here, and the installs need the network."""
    text = "\n".join(PAGES.values())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = ",".join(re.findall(r'(?:`|"\.|"gdeep)\[([a-z][a-z\d,]*)\][`"]', text)).split(",")
    assert set(extras) <= set(project["optional-dependencies"])
    for target in set(re.findall(r"`make\s+([\w-]+)", text)):
        run(["make", "--dry-run", target], ROOT)
    for module in set(re.findall(r"python\s+-m\s+([\w.]+)", text)):
        assert importlib.util.find_spec(module), module
