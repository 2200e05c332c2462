"""Runs a command for as long as standard input stays open, then terminates every process that it started.

The pipe closes however its writer exits, so even a killed `ntl` leaves no orphaned Airflow process.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

GRACE_SECONDS = 5


def supervise_command(command: list[str]) -> None:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    while process.poll() is None and not select.select([sys.stdin], [], [], 0.5)[0]:
        pass
    _signal_session(signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while _signal_session(signal.SIGKILL if time.monotonic() > deadline else 0):  # signal 0 only tests for existence
        time.sleep(0.05)
    process.wait()


def _signal_session(signal_number: int) -> int:
    """Signal and count this session's other live processes. Tasks stay in it if they are orphaned or change group."""
    process_count = 0
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == os.getpid() != process.pid and process.status() != psutil.STATUS_ZOMBIE:
                process_count += 1
                process.send_signal(signal_number)
    return process_count


if __name__ == "__main__":
    supervise_command(sys.argv[1:])
