"""How a contender tells the harness its times and its answer: as JSON lines."""

import json
import signal
import sys
import time
from typing import Any


def job() -> dict[str, Any]:
    return json.loads(sys.argv[1])


def mark(name: str, **more: object) -> None:
    _say(mark=name, wall=time.monotonic(), cpu=time.process_time(), **more)


def answer(**figures: object) -> None:
    """Never returns, so that the harness can still read the process's peak memory."""
    _say(mark="answer", **figures)
    signal.pause()


def _say(**members: object) -> None:
    sys.stdout.write(json.dumps(members) + "\n")
    sys.stdout.flush()
