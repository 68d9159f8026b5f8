"""The Python on the README and on the library's and the backends' pages runs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run_blocks(page, folder):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    (folder / "page.py").write_text("\n".join(blocks))
    job = subprocess.run([sys.executable, "page.py"], cwd=folder, capture_output=True, text=True)
    assert job.returncode == 0, job.stderr
    return job.stdout


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_the_examples_train(page, tmp_path):
    pytest.importorskip("sklearn")
    assert float(re.search(r"accuracy ([\d.]+)", run_blocks(page, tmp_path))[1]) > 0.88


def test_the_formulas_run(tmp_path):
    run_blocks("docs/backends.md", tmp_path)
