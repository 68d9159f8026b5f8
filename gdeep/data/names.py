"""When two spellings are the same name."""

import re
import unicodedata
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eE][+-]?\d{1,2})?", re.ASCII)
_CLOCK = re.compile(r"(\d\d?):(\d\d)(:\d\d)?", re.ASCII)
# Colour codes, control characters, and marks that have no width.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\ufeff]")


def tidy(text: str) -> str:
    """The text as it is shown."""
    text = " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())
    # After a separator and a space, a parser leaves the quotes on.
    return text[1:-1] if text.count('"') == 2 and text[0] == text[-1] == '"' else text


def key(text: str, match_case: bool = False) -> str:
    """The same for spellings that differ in spaces, case, a final period, or as 1 and 1.0 do."""
    text = unicodedata.normalize("NFKC", tidy(text))
    if is_number(text):
        number = f"{Decimal(text):f}"
        return number.rstrip("0").rstrip(".") if "." in number else number
    if clock := _CLOCK.fullmatch(text):  # parsers and spreadsheets write 9:30 as 09:30:00
        return f"{clock[1]:0>2}:{clock[2]}{clock[3] or ':00'}"
    text = text.removesuffix(".") or text
    return text if match_case else text.casefold()


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def in_order(names: list[str]) -> list[str]:
    """Sorted, with 2 before 10."""
    if all(map(is_number, names)):
        return sorted(names, key=lambda name: (Decimal(name), name))
    return sorted(names, key=lambda name: (key(name), name))
