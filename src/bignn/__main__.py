"""`python -m bignn` is the `bignn` command."""

import sys

from bignn.cli import main

if __name__ == "__main__":
    sys.exit(main())
