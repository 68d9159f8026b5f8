"""``python -m gdeep`` is the ``gdeep`` command."""

import sys

from gdeep.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
