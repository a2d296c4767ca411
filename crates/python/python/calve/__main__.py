"""The `calve` command."""

import signal
import sys

from calve import _native


def main() -> None:
    # The command handles Ctrl-C itself, and Python's handler would raise after it has reported.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["calve", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
