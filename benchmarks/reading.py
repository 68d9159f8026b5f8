"""Time `gdeep.datasets.read` on large CSV files, beside pandas and pyarrow.

Run as `python -m benchmarks.reading`. Each peer is timed twice: parsing alone, and on to the
arrays that a model needs (rows of numbers, with categories and labels encoded), as `read` goes.
"""

import argparse
import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv

import gdeep

_BLOCK_ROWS = 2000


def numbers(rng: np.random.Generator) -> dict[str, Any]:
    return {f"x{i}": rng.normal(size=_BLOCK_ROWS).round(6) for i in range(20)}


def mixed(rng: np.random.Generator) -> dict[str, Any]:
    table = {f"x{i}": rng.normal(50, 20, _BLOCK_ROWS).round(3) for i in range(8)}
    table["x0"][::25] = np.nan
    table["count"] = rng.integers(0, 1000, _BLOCK_ROWS)
    table["colour"] = rng.choice(["red", "green", "blue"], _BLOCK_ROWS)
    table["region"] = rng.choice(["north", "east", "south", "west"], _BLOCK_ROWS)
    return table


def pixels(rng: np.random.Generator) -> dict[str, Any]:
    train, _ = gdeep.datasets.mnist_sample()
    columns = rng.permutation(train.x)[:_BLOCK_ROWS].reshape(_BLOCK_ROWS, -1).T
    return {f"pixel{i}": column for i, column in enumerate(columns)}


def write(path: Path, make: Callable[[np.random.Generator], Any], megabytes: float) -> None:
    rng = np.random.default_rng(0)
    block = pd.DataFrame({**make(rng), "label": rng.choice(["cat", "dog", "bird"], _BLOCK_ROWS)})
    header, _, rows = block.to_csv(index=False).partition("\n")
    path.write_text(f"{header}\n{rows * round(megabytes * 1e6 / len(rows))}")


def to_arrays(frame: pd.DataFrame) -> tuple[Any, Any]:
    y = pd.factorize(frame.pop("label"))[0]
    return np.ascontiguousarray(pd.get_dummies(frame).to_numpy(np.float64)), y


READERS: dict[str, Callable[[Path], Any]] = {
    "gdeep": lambda path: gdeep.datasets.read(path, "label"),
    "pyarrow": pyarrow.csv.read_csv,
    "pandas": pd.read_csv,
    "pyarrow to arrays": lambda path: to_arrays(pyarrow.csv.read_csv(path).to_pandas()),
    "pandas to arrays": lambda path: to_arrays(pd.read_csv(path)),
}


def seconds(reader: Callable[[Path], Any], path: Path) -> float:
    start = time.perf_counter()
    reader(path)
    return time.perf_counter() - start


def main() -> None:
    tables = {make.__name__: make for make in (numbers, mixed, pixels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    logging.disable()
    for name in args.tables:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            write(path, tables[name], args.megabytes)
            rounds = [[seconds(r, path) for r in READERS.values()] for _ in range(args.repeats)]
        medians = map(statistics.median, zip(*rounds, strict=True))
        times = (f"{reader} {each:.3f} s" for reader, each in zip(READERS, medians, strict=True))
        print(f"{name}: {', '.join(times)}", flush=True)


if __name__ == "__main__":
    main()
