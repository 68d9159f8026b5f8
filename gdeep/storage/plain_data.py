"""Values to and from the few types that a file holds.

Those are None, bool, 64-bit int, float, str, bytes, list and dict. An array, a tuple or a larger
integer becomes a dict with a tag. Tuples and large integers are kept out of the pickle itself
because, as dict keys, they can make unpickling overflow the stack or take quadratic time.
"""

import re
from pickle import PickleBuffer
from typing import Any

import numpy as np

INTEGER_LIMIT = 2**63
_MAX_DEPTH = 100
_SCALARS = (bool, int, float, str, bytes)
_TAGS = ("$array", "$tuple", "$int")
_ARRAY_TYPE = re.compile(r"[<|](b1|[iu][1248]|f[248]|c8|c16)")


def encode(value: Any, place: str = "content", depth: int = 0) -> Any:
    """Return ``value`` as plain data, or raise a ``ValueError`` that names the place."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"values are nested more than {_MAX_DEPTH} deep")
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is int and abs(value) >= INTEGER_LIMIT:
        return {"$int": hex(value)}
    if value is None or type(value) in _SCALARS:
        return value
    if isinstance(value, np.ndarray):
        dtype = value.dtype.newbyteorder("<")
        if not _ARRAY_TYPE.fullmatch(dtype.str):
            raise ValueError(f"{place} is an array of {value.dtype}; use an array of numbers")
        raw = np.ascontiguousarray(value, dtype).reshape(-1).view(np.uint8)
        data = PickleBuffer(raw.data.toreadonly())  # pickled as bytes
        return {"$array": dtype.str, "shape": list(value.shape), "data": data}
    if isinstance(value, list | tuple):
        items = [encode(item, f"{place}[{i}]", depth + 1) for i, item in enumerate(value)]
        return {"$tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, dict):
        return {
            _encode_key(key, place): encode(item, f"{place}[{key!r}]", depth + 1)
            for key, item in value.items()
        }
    raise ValueError(
        f"{place} is a {type(value).__name__}; "
        "use None, numbers, text, bytes, arrays, or lists, tuples and dicts of them"
    )


def _encode_key(key: Any, place: str) -> Any:
    plain = encode(key, f"a key of {place}")
    if isinstance(plain, dict) or plain in _TAGS:
        raise ValueError(f"{place} has the key {key!r}; use a number, or text other than {_TAGS}")
    return plain


def decode(value: Any) -> Any:
    """Undo ``encode``. Arrays come back writable, in this machine's byte order."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"$int": str(digits)}:
            return int(digits, 16)
        case {"$tuple": list(items)}:
            return tuple(decode(items))
        case {"$array": str(name), "shape": list(shape), "data": bytes(data)} if (
            _ARRAY_TYPE.fullmatch(name)
        ):
            # The bytes decide the size: a declared shape allocates nothing.
            array = np.frombuffer(data, name).reshape(shape)
            return array.astype(array.dtype.newbyteorder("="))
    if any(tag in value for tag in _TAGS):
        raise ValueError("an array, tuple or integer is malformed")
    return {key: decode(item) for key, item in value.items()}


def difference(a: Any, b: Any, place: str) -> tuple[str, Any, Any] | None:
    """Where two values first differ, and what each holds there. A list equals its tuple."""
    pairs: list[tuple[Any, Any, Any]]
    if isinstance(a, dict) and isinstance(b, dict):
        pairs = [(key, a.get(key), b.get(key)) for key in {**a, **b}]
    elif isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b):
        pairs = list(zip(range(len(a)), a, b, strict=True))
    elif isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return None if np.array_equal(a, b) else (place, a, b)
    else:
        return None if a == b or (a != a and b != b) else (place, a, b)  # NaN equals NaN here
    return next(filter(None, (difference(x, y, f"{place}[{key!r}]") for key, x, y in pairs)), None)
