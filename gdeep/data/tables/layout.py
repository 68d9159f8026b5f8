"""Finding the header among the first rows of a sheet or a file."""

import re
from collections.abc import Sequence
from itertools import pairwise

from gdeep.data.names import key

Row = Sequence[str]

SEARCHED_ROWS = 50
_NUMBER_LIKE = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?\s*")


def names_found(row: Row, wanted: Sequence[str]) -> int:
    return len({*map(key, wanted)} & {*map(key, row)})


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[list[str], int]:
    """The column names, and how many rows come before the data.

    ``wanted`` are names that the header is expected to have. Titles and notes above it fill fewer
    cells than it does. Columns with no header are named column1, column2 and so on.
    """
    rows = rows[:SEARCHED_ROWS]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    full = [i for i, count in enumerate(filled) if count > max(filled) / 2]
    # Under the first row that holds numbers, a name could only be a value that looks like one.
    end = next((n for n, i in enumerate(full) if len(_numbers(rows[i])) > 1), len(full))
    best = max(full[: end + 1], key=lambda i: (names_found(rows[i], wanted), -i))
    if not names_found(rows[best], wanted):
        best = next(i for i in full if filled[i] >= 0.8 * max(filled) - 1)
        below = [rows[i] for i in full if i > best]
        if below and _is_data(rows[best], below):
            return [f"column{n + 1}" for n in range(len(rows[best]))], best
    return list(rows[best]), best + 1


def _numbers(row: Row) -> list[int]:
    return [i for i, cell in enumerate(row) if _NUMBER_LIKE.fullmatch(cell)]


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has numbers just where later ones do, and does not count its columns."""
    places = _numbers(row)
    cells = [row[i].strip() for i in places]
    is_whole = len(cells) > 2 and all(map(str.isdecimal, cells))
    counts_up = is_whole and all(int(b) == int(a) + 1 for a, b in pairwise(cells))
    return bool(places) and not counts_up and any(places == _numbers(other) for other in below)
