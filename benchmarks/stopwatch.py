"""Runs a shell command and prints its seconds, CPU seconds and the peak megabytes of its largest process.

It is a program of its own, and a small one, because a child's peak memory starts from its parent's.
"""

import ctypes
import os
import sys
import time
from contextlib import suppress
from resource import RUSAGE_CHILDREN, getrusage

_PR_SET_CHILD_SUBREAPER = 36

if __name__ == "__main__":
    if sys.platform == "linux":  # adopt the workers that outlive the command, so that their CPU counts
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    no_output = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    child = os.posix_spawnp("bash", ["bash", "-o", "pipefail", "-c", sys.argv[1]], os.environ, file_actions=no_output)
    _, status = os.waitpid(child, 0)
    seconds = time.perf_counter() - start
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = getrusage(RUSAGE_CHILDREN)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)
    sys.exit(os.waitstatus_to_exitcode(status))
