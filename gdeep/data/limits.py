"""The size past which data is refused, before anything is allocated for it."""

from gdeep.errors import InputError

MAX_BYTES = 2**33


def check_size(what: str, size: int, remedy: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GiB, over the limit of "
            f"{MAX_BYTES // 2**30} GiB; {remedy}"
        )
