"""The commands and the code on the pages about data, the command line and reports run."""

import re
import shlex
from pathlib import Path

import pytest

from gdeep.cli.main import main

DOCS = Path(__file__).parents[2] / "docs"


def first_block(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{3000 + i},Dream,Adelie\n{5000 + i},Biscoe,Gentoo\n" for i in range(20))
    for name in ("penguins.csv", "more.csv"):
        Path(name).write_text("mass,island,species\n" + rows)
    Path("new.csv").write_text("island,mass\nBiscoe,5100\n")


def test_the_commands():
    for line in first_block("command-line.md", "sh").splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert "new.csv,2,Gentoo," in Path("answers.csv").read_text()


def test_reading_and_predicting(capsys):
    exec(first_block("data.md", "python"), {})
    assert capsys.readouterr().out == "['Gentoo']\n"


def test_reports_and_export():
    pytest.importorskip("matplotlib")
    pytest.importorskip("tensorboard")
    exec(first_block("reports-and-export.md", "python"), {})
    assert "Scored on 1,000 rows" in Path("report.html").read_text("utf-8")
    assert Path("model.onnx").stat().st_size > 784 * 10 * 4
    assert len(list(Path("runs/first").iterdir())) == 1
