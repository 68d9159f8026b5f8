"""gdeep info"""

import os
import platform
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import gmat
from gdeep.cli import output
from gdeep.data.sources import schema_of
from gdeep.data.wording import listed
from gdeep.distributed import launcher, world
from gdeep.errors import GdeepError
from gdeep.storage import load
from gdeep.version import __version__

_PATIENCE = 20  # seconds for a program to answer
_TWO_RANKS = "import gdeep\nwith gdeep.plain_errors(): print(gdeep.world().allreduce(1))"
# Two ranks must start on one core too. MPICH ignores these.
_OVERSUBSCRIBE = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def run(args: Namespace) -> int:
    if args.model is None:
        facts = _installation()
        if launcher.rank() == 0:
            (output.print_json if args.json else output.print_facts)(facts)
    elif world().rank == 0:
        _model(args.model, args.json)
    return 0


def _model(path: str, as_json: bool) -> None:
    model = load(path)
    schema, provenance = schema_of(model), model.metadata.get("provenance", {})
    if as_json:
        sizes = {"input_shape": model.input_shape, "parameters": model.weights.count}
        layers = [repr(layer) for layer in model.layers]
        output.print_json({**sizes, "layers": layers, "schema": schema, "provenance": provenance})
        return
    columns = [column["name"] for column in schema.get("columns", ())]
    facts = {
        "label": schema.get("label"),
        "classes": listed(schema["classes"], 30) if schema["classes"] else "none: a regression",
        "columns": listed(columns, 30),
    }
    print(model.summary(), end="\n\n")
    output.print_facts({name: text for name, text in facts.items() if text} | provenance)


def _installation() -> dict[str, Any]:
    mpi = _mpi()  # first, as it tells each rank its share of the cores
    try:
        hardware = gmat.backends.active().describe()
    except GdeepError as error:
        hardware = {"problem": str(error)}
    return {
        "gdeep": __version__,
        "python": platform.python_version(),
        "backend": gmat.backend(),
        **hardware,
        "threads": gmat.threads(),
        "mpi": mpi,
    }


def _mpi() -> dict[str, Any]:
    fits: bool | None
    if launcher.is_launched():
        try:
            fits, detail = True, f"{world().size} ranks joined one job"
        except GdeepError as error:
            fits, detail = False, str(error)
        return {"library": _library(), "launcher": "running", "fit": fits, "detail": detail}
    library = _library()
    search = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    program = shutil.which("mpirun", path=search) or shutil.which("mpiexec", path=search)
    if not (library and program):
        fits, detail = None, "one process needs no MPI; for more, load one, or pip install mpich"
    else:
        succeeded, lines = _ask(program, "-np", "2", sys.executable, "-c", _TWO_RANKS)
        fits = succeeded and "".join(lines).count("2") >= 2
        detail = "2 ranks joined one job" if fits else " ".join(lines[:3])
    return {"library": library, "launcher": program, "fit": fits, "detail": detail}


def _library() -> str | None:
    """From a process of its own, since a broken library can crash the one that loads it."""
    succeeded, lines = _ask(sys.executable, "-m", "mpi4py", "--mpi-lib-version")
    return " ".join(lines[0].split(",")[0].split()) if succeeded and lines else None


def _ask(*command: str) -> tuple[bool, list[str]]:
    """Whether the command succeeded, and the lines of its output or of its complaint."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | _OVERSUBSCRIBE,
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, [str(error)]
    text = done.stderr if done.returncode else done.stdout
    return not done.returncode, [line for line in text.splitlines() if line.strip("- ")]
