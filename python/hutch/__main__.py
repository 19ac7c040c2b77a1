"""The `hutch` command of a package that pip installed."""

import os
import sys

from ._embedded import HELPERS


def main() -> None:
    os.execv(os.path.join(HELPERS, "hutch"), ["hutch", *sys.argv[1:]])


if __name__ == "__main__":
    main()
