"""The `hutch` command of a package that pip installed."""

import os
import sys

from ._embedded import HELPERS, require_extension
from .errors import HutchError


def main() -> None:
    program = os.path.join(HELPERS, "hutch")
    try:
        require_extension()
    except HutchError as error:
        print(f"hutch: {error}", file=sys.stderr)
        sys.exit(125)
    os.execv(program, ["hutch", *sys.argv[1:]])


if __name__ == "__main__":
    main()
