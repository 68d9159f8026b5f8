"""What a log file, a terminal and a notebook show."""

import contextlib
import io
import os
import re
import subprocess
import sys
import types

import pytest
from launch import finish, mpirun, start

import gdeep
from gdeep.training import progress
from gdeep.training.progress import Progress

# Stops after its first frame until the test has seen it, which a buffered bar would not survive.
FIT = """
import os, sys, time
from gdeep.distributed import world
from gdeep.training.progress import Progress
with Progress(world().rank == 0, 2, 4) as bar:
    for epoch in (1, 2):
        for step in (1, 2, 3, 4):
            bar.update(epoch, step, 100, 0.5)
            while not os.path.exists(sys.argv[1]):
                time.sleep(0.01)
        bar.end_epoch(epoch, {"epoch": epoch, "loss": 0.25})
"""


def screen_after(text):
    """The lines that a terminal is left with, starting below a prompt."""
    lines, row, column = ["$"], 1, 0
    for token in re.findall(r"\x1b\[A|.", text, re.DOTALL):
        lines += [""] * (row + 1 - len(lines))
        if token == "\r":
            column = 0
        elif token in ("\n", "\x1b[A"):
            row += 1 if token == "\n" else -1
        else:
            lines[row] = lines[row][:column].ljust(column) + token + lines[row][column + 1 :]
            column += 1
    return [line.rstrip() for line in lines[1:] if line.strip()]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the launcher's terminal from /proc")
@pytest.mark.parametrize("ranks", [None, 1, 2])
def test_a_terminal_gets_a_live_bar(ranks, tmp_path):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 70))
    args, env = ["-c", FIT, tmp_path / "seen"], {**os.environ, "TERM": "xterm"}
    if ranks:
        process = start(ranks, args, env, stderr=theirs)
    else:
        process = subprocess.Popen([sys.executable, *args], env=env, stderr=theirs)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # how a closed terminal reads
        while chunk := os.read(ours, 4096):
            shown += chunk
            if b"left" in shown:
                (tmp_path / "seen").touch()
    os.close(ours)
    assert finish(process).returncode == 0
    frames = re.findall(r"epoch \d/2 +(\d+)%\|.+?\| loss 0.5000 .+? samples/s", shown.decode())
    assert frames == ["12", "25", "38", "50", "62", "75", "88", "100"]
    assert max(map(len, re.split(r"[\r\n\x1b]", shown.decode()))) < 70
    assert screen_after(shown.decode()) == ["epoch 1/2  loss 0.2500", "epoch 2/2  loss 0.2500"]


def test_a_redirected_launcher_gets_plain_lines(tmp_path):
    with open(tmp_path / "log", "wb") as log:
        assert mpirun(2, ["-c", FIT, tmp_path], stderr=log).returncode == 0
    line = rb"epoch \d/2  loss 0.2500  [\d,.]+ samples/s  \d\d:\d\d left\n"
    assert re.fullmatch(line * 2, (tmp_path / "log").read_bytes())


def test_a_log_gets_speed_and_time_left_without_the_compile_time(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: now))
    with Progress(True, 2, 40) as bar:
        for step in range(1, 41):
            now += 10 if step == 1 else 1
            bar.update(1, step, 2000, 2.5)
        bar.end_epoch(1, {"epoch": 1, "loss": 1e-5, "val_accuracy": 0.98})
    assert capsys.readouterr().err.splitlines() == [
        "epoch 1/2  step 21/40  loss 2.5000  2,000 samples/s  00:59 left",
        "epoch 1/2  loss 1.000e-05  val_accuracy 0.9800  2,000 samples/s  00:40 left",
    ]


def test_a_notebook_gets_a_bar_without_escape_codes(monkeypatch):
    cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", cell)
    with Progress(True, 1, 2) as bar:
        bar.update(1, 1, 10, 0.5)
    assert re.fullmatch(r"\repoch 1/1  50%\|[#\d ]+\| loss 0.5000 .* left\n", cell.getvalue())


def test_disabled_progress_is_silent(capsys):
    with Progress(False, 1, 1) as bar:
        bar.update(1, 1, 10, 0.5)
        bar.end_epoch(1, {"loss": 0.5})
    assert capsys.readouterr() == ("", "")


def test_a_closed_stderr_does_not_end_the_fit(monkeypatch):
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr(sys, "stderr", closed)
    trainer = gdeep.Trainer(gdeep.Sequential([gdeep.Dense(2)], 1), gdeep.SGD())
    assert len(trainer.fit(gdeep.Dataset([[0], [1]], [0, 1]), epochs=2)) == 2
