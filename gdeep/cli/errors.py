"""Errors as a script's user should see them."""

import contextlib
import sys
from collections.abc import Iterator

from gdeep.distributed import launcher
from gdeep.distributed.job import end_job
from gdeep.errors import GdeepError, Interrupted

TRY_AGAIN = 75  # EX_TEMPFAIL of sysexits.h


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a `GdeepError` into one line and exit status 1, and Ctrl-C into status 130.

    `Interrupted` gives status 75, which tells a queue to run the job again.
    """
    try:
        yield
    except Interrupted as error:
        # Every rank has it, so they leave in good order, and the launcher passes the status on.
        if not (launcher.is_rank() and launcher.rank()):
            sys.stderr.write(f"interrupted: {error}\n")
        raise SystemExit(TRY_AGAIN) from None
    except GdeepError as error:
        message = " ".join(str(error).splitlines())
        end_job(message)
        sys.stderr.write(f"error: {message}\n")
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
