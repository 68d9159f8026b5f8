"""Errors as a script's user should see them."""

import contextlib
import sys
from collections.abc import Iterator

from gdeep.distributed.job import end_job
from gdeep.errors import GdeepError


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a `GdeepError` into one line and exit status 1, and Ctrl-C into status 130."""
    try:
        yield
    except GdeepError as error:
        message = " ".join(str(error).splitlines())
        end_job(message)
        sys.stderr.write(f"error: {message}\n")
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
