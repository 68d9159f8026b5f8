"""The build flag: `GMAT_BACKEND=cuda pip install ".[cuda13]"` makes CUDA the installed default."""

import os
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

BACKENDS = ("cpu", "cuda", "numpy")
DEFAULT_FILE = Path("gmat", "default_backend.txt")

backend = os.environ.get("GMAT_BACKEND") or "cpu"
if backend not in BACKENDS:
    raise SystemExit(
        f"GMAT_BACKEND must be one of {', '.join(BACKENDS)} but is {backend!r}; "
        "correct it, or unset it for a CPU build"
    )


class BuildWithDefaultBackend(build_py):
    """Writes the file on every build, so that none inherits the choice of an earlier one."""

    def run(self) -> None:
        super().run()
        # An editable install imports from the checkout, not from the built tree.
        root = Path() if self.editable_mode else Path(self.build_lib)
        (root / DEFAULT_FILE).write_text(backend, encoding="ascii")

    def get_output_mapping(self) -> dict[str, str]:
        """The files that a strict editable install links to."""
        built = Path(self.build_lib) / DEFAULT_FILE
        return {**super().get_output_mapping(), str(built): str(DEFAULT_FILE)}


setup(cmdclass={"build_py": BuildWithDefaultBackend})
