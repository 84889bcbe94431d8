import subprocess
import sys
from pathlib import Path

import pytest

SCAN = f"{sys.executable} -m consumer scan -c {Path(__file__).parents[2]}/config/debezium.yaml"


@pytest.mark.parametrize(
    ("command", "status", "says"),
    [
        (f"{SCAN} - <&-", 2, "closed"),
        (f"echo '{{}}' | {SCAN} --json - >/dev/full", 1, "No space left"),
    ],
)
def test_a_broken_standard_stream_gets_a_message(command, status, says):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert says in done.stderr
