"""Ends a service that does not stop in time after SIGTERM or SIGINT.

A call into C that never returns keeps Python's signal handlers from running. If it holds the
interpreter's lock, no other thread runs either. So the deadline is kept by a small process of its
own, which learns of each signal from the part of Python's handler that is written in C.
"""

import ctypes
import logging
import os
import select
import signal
import sys
import time
from pathlib import Path

from consumer.cli.logs import start_logging

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
STOP_SECONDS = 25


def enforce_stop_deadline(log_format: str) -> None:
    """Starts a watchdog process that ends this one if it hangs after SIGINT or SIGTERM.

    The watchdog hears only of signals that have a Python handler.
    """
    # SIGALRM now exits with its own number as the status, and runs no Python. SIGKILL would not
    # do: a container's first process is immune to it from within.
    libc = ctypes.CDLL(None)
    libc.signal(int(signal.SIGALRM), libc._exit)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    program = (
        f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); "
        f"from {__name__} import watch; watch({os.getpid()}, {STOP_SECONDS}, {log_format!r})"
    )
    os.posix_spawn(
        sys.executable,
        [sys.executable, "-I", "-S", "-c", program],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)],
        # A terminal and systemd send these to every process of the service.
        setsigmask=[*STOP_SIGNALS, signal.SIGHUP],
    )
    os.close(reader)


def watch(service: int, seconds: float, log_format: str) -> None:
    """Ends the process `service` if it still runs that many seconds after a signal to stop.

    Standard input has a byte for each signal that the service gets, and ends when the service does.
    """
    stopping = False
    while not stopping and (received := os.read(0, 1)):
        stopping = received[0] in STOP_SIGNALS
    deadline = time.monotonic() + seconds
    while select.select([0], [], [], max(0, deadline - time.monotonic()))[0]:
        if not os.read(0, 1):
            return
    start_logging(log_format, queued=True)
    log.error(
        "The service has not stopped %g s after the signal, and is ended by force. "
        "Records since the last checkpoint will be read again.",
        seconds,
    )
    sys.stderr.close()  # waits a moment for the line to be written
    if os.getppid() == service:
        os.kill(service, signal.SIGALRM)
