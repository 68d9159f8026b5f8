"""Columns whose cells are names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gdeep.data import names
from gdeep.data.tables.numbers import MISSING
from gdeep.data.tables.table import Cells

UNKNOWN = ""  # the name of a missing value
_MISSING = {names.key(word) for word in MISSING}


class Categories:
    """A column's distinct values, with the spellings of one value taken together."""

    def __init__(self, cells: Cells, match_case: bool, known: Sequence[str] = ()) -> None:
        """``known`` are the values that a model has, where there is one."""
        if not pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_encode()
        encoded = cells.combine_chunks()
        codes, null = encoded.indices, len(encoded.dictionary)
        if codes.null_count:
            codes = codes.cast(pa.int64()).fill_null(null)
        self._codes: NDArray[np.int32] = np.asarray(codes)
        self._match_case = match_case
        texts = [*encoded.dictionary.cast(pa.string()).to_pylist(), None]
        spellings = [names.tidy(text or "") for text in texts]
        # Among codes such as EU and US, NA is a place.
        others = {*spellings, *known} - {"NA", UNKNOWN}
        has_codes = bool(others) and all(re.fullmatch("[A-Z]{2}", other) for other in others)
        missing = _MISSING - {"na"} if has_codes else _MISSING
        self._keys = [
            UNKNOWN if names.key(s) in missing else names.key(s, match_case) for s in spellings
        ]
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        counts = np.bincount(self._codes, minlength=len(spellings)).tolist()
        for value, spelling, count in zip(self._keys, spellings, counts, strict=True):
            if count:
                self._spellings[value][spelling if value else UNKNOWN] += count

    def counts(self) -> Counter[str]:
        """The rows of each value, under its most common spelling."""
        return Counter({s.most_common(1)[0][0]: s.total() for s in self._spellings.values()})

    def merged(self) -> list[str]:
        """What was taken for another spelling of a value."""
        groups = ([name for name, _ in s.most_common()] for s in self._spellings.values())
        return [f"{other!r} as {usual!r}" for usual, *rest in groups for other in rest]

    def outside(self, values: Sequence[str]) -> Counter[str]:
        """Like ``counts``, for what is neither missing nor among ``values``."""
        known = {UNKNOWN, *(names.key(value, self._match_case) for value in values)}
        counts = zip(self._spellings, self.counts().items(), strict=True)
        return Counter(dict(count for value, count in counts if value not in known))

    def places(self, values: Sequence[str]) -> NDArray[np.int64]:
        """Each row's index in ``values``, or -1."""
        index = {names.key(value, self._match_case): i for i, value in enumerate(values)}
        return np.array([index.get(value, -1) for value in self._keys], np.int64).take(self._codes)

    def is_missing(self) -> NDArray[np.bool_]:
        return np.array([not value for value in self._keys], bool).take(self._codes)
