import subprocess
import sys

import pytest

SCRIPT = """
import atexit, os
from consumer.cli import main

class Teardown:
    def __del__(self, write=os.write):
        write(1, b"torn down")

def command():
    atexit.register(print, "cleaned up", end="")
    {}

left, main.main = Teardown(), command
main.program()
"""


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("exit(2)", 2), ("1 / 0", 1)])
def test_the_process_ends_with_its_status_before_the_interpreter_is_torn_down(ending, status):
    command = [sys.executable, "-c", SCRIPT.format(ending)]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (status, "cleaned up")
