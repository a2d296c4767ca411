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
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    wall = time.perf_counter() - start
    # The first line is rchar, and the file goes once the child is reaped.
    with open(f"/proc/{child}/io") as counters:
        read_bytes = int(counters.readline().split()[1])
    _, status, usage = os.wait4(child, 0)
    left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    used = {
        "status": os.waitstatus_to_exitcode(status),
        "is_over": left == 0 and status != 0,
        "wall": wall,
        "cpu": usage.ru_utime + usage.ru_stime,
        "read_bytes": read_bytes,
        "mib": usage.ru_maxrss / 1024,
    }
    with open(report, "w") as file:
        json.dump(used, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
