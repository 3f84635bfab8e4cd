"""The `unspool` command."""

import signal
import sys

from unspool._native import run_command


def main() -> int:
    # Python's handler only sets a flag, which the command never looks at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
