"""Runs a command for at most some seconds, and writes what it used to a file as JSON.

A process of its own, because a child's peak memory starts from that of its parent.

    launch.py FILE SECONDS COMMAND...
"""

import json
import os
import signal
import sys
import time


def main(report: str, limit: str, *command: str) -> None:
    start = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    _, status, usage = os.wait4(child, 0)
    wall = time.perf_counter() - start
    left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    used = {
        "status": os.waitstatus_to_exitcode(status),
        "is_over": left == 0 and status != 0,
        "wall": wall,
        "cpu": usage.ru_utime + usage.ru_stime,
        "mib": usage.ru_maxrss / 1024,
    }
    with open(report, "w") as file:
        json.dump(used, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
