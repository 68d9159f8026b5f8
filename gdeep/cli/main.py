"""The gdeep command. Each subcommand's module is imported only when it is to run."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from gdeep.cli.arguments import parser
from gdeep.cli.errors import plain_errors
from gdeep.distributed import world
from gdeep.errors import InputError


class _NoPandas:
    """pyarrow imports pandas wherever it finds it, for 0.2 s and 50 MB. No command needs it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the gdeep command does without pandas", name=name)


def main(arguments: Sequence[str] | None = None) -> int:
    """Without ``arguments``, it is the process's whole program."""
    if arguments is None:
        sys.meta_path.insert(0, _NoPandas())
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not fail on an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parser().parse_args(arguments)
    with plain_errors():
        # Only training has work for more than one rank. `info` must also run where MPI does not.
        if args.command not in ("train", "info") and world().rank:
            return 0
        try:
            status: int = import_module(f"gdeep.cli.{args.command}").run(args)
            sys.stdout.flush()
        except MemoryError:
            raise InputError("out of memory; use less data or a smaller model") from None
        except BrokenPipeError:  # as from `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
    return status
