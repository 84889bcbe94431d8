"""`sketchwatch run` ends and keeps turning, whatever its loop and the reader of its log do.

Each test runs the real command with a few lines of its own in place of the loop.
"""

import json
import os
import re
import signal
import subprocess
import sys
from textwrap import indent

import pytest

from tests.support.rig.waiting import TIMEOUT, free_port, wait_for

pytestmark = pytest.mark.server

PROGRAM = """
import ctypes, logging, pathlib, sys, time
from consumer.cli import main
from consumer.cli import run
from consumer.runtime import SketchwatchError

log = logging.getLogger("consumer")

class Loop:
    def __init__(self, published, role, requests, *_):
        self.requests = requests

    def run(self):
{loop}

def reached():
    pathlib.Path("reached").touch()

def wait_for_stop(requests):
    while not requests.stop:
        time.sleep(0.01)

def deadlock(library):
    mutex = ctypes.create_string_buffer(64)
    library.pthread_mutex_lock(mutex)
    library.creat(b"reached", 0o600)
    library.pthread_mutex_lock(mutex)

run.Runner = Loop
if deadline := sys.modules.get("consumer.cli.stop_deadline"):
    deadline.STOP_SECONDS = {stop_seconds} or deadline.STOP_SECONDS
main.main()
"""
LINES = 4000
FLOOD = f"for n in range({LINES}): log.info('line %d %s', n, 'x' * 1000)\n"


@pytest.fixture
def start(tmp_path):
    """Returns the process once its loop has called `reached()`. Its log is an unread pipe."""
    started = []

    def start(loop, stop_seconds=None):
        program = PROGRAM.format(loop=indent(loop, " " * 8), stop_seconds=stop_seconds)
        options = ["-b", f"127.0.0.1:{free_port()}", "-t", "t", "--log-format", "json"]
        process = subprocess.Popen(
            [sys.executable, "-c", program, "run", *options, f"--listen=127.0.0.1:{free_port()}"],
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        started.append(process)
        wait_for((tmp_path / "reached").exists)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def messages(process):
    """Standard error ends only when no process of the service is left."""
    log = process.communicate(timeout=TIMEOUT)[1]
    return [json.loads(line)["message"] for line in log.splitlines()]


def test_a_full_log_holds_up_neither_the_loop_nor_the_exit(start):
    process = start(FLOOD + "reached(); wait_for_stop(self.requests)")
    process.terminate()
    assert process.wait(TIMEOUT) == 0


def test_a_fatal_error_ends_the_process_though_the_log_is_full(start):
    process = start(FLOOD + "reached(); raise SketchwatchError('It is over.')")
    assert process.wait(TIMEOUT) == 1


def test_every_line_is_written_or_counted_as_dropped(start):
    process = start(FLOOD + "reached(); wait_for_stop(self.requests)")
    seen = []
    while not seen or not seen[-1].startswith(f"line {LINES - 1} "):
        seen.append(json.loads(process.stderr.readline())["message"])
    dropped = sum(map(int, re.findall(r"Dropped (\d+) log lines", "\n".join(seen))))
    written = sum(message.startswith(("line ", "Serving")) for message in seen)
    assert dropped > 0
    assert written + dropped == LINES + 1
    process.terminate()
    assert messages(process) == ["Stopped."]


@pytest.mark.parametrize("error", ["SketchwatchError", "RuntimeError"])
def test_a_healthy_log_has_the_last_lines_and_then_the_error(start, error):
    process = start(f"reached(); log.info('The last line.'); raise {error}('It is over.')")
    log = process.communicate(timeout=TIMEOUT)[1]
    assert "The last line." in log
    assert log.endswith("It is over.\n")
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("library", "number"),
    [("CDLL", signal.SIGINT), ("PyDLL", signal.SIGTERM)],
    ids=["other threads run", "no thread runs"],
)
def test_a_signal_ends_a_loop_that_is_stuck_in_c(start, library, number):
    process = start(f"deadlock(ctypes.{library}(None))", stop_seconds=1)
    # As a terminal and systemd do. A signal that comes just before the deadlock changes nothing.
    os.killpg(process.pid, number)
    assert "ended by force" in messages(process)[-1]
    assert process.returncode == 14


def test_a_signal_ends_a_stuck_loop_though_the_log_is_full(start):
    process = start(FLOOD + "deadlock(ctypes.CDLL(None))", stop_seconds=1)
    process.terminate()
    assert process.wait(TIMEOUT) == 14


def test_a_reload_starts_no_deadline(start):
    loop = "reached()\nwhile not self.requests.reload: time.sleep(0.01)\ntime.sleep(1)"
    process = start(loop, stop_seconds=0.01)
    process.send_signal(signal.SIGHUP)
    assert messages(process)[-1] == "Stopped."
    assert process.returncode == 0
