"""One broker and one scratch folder, for the length of a run."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.support.rig.kraft import KraftBroker

# The tests' broker compiles with C1 alone, to start sooner. This one is to be fast.
_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC")


@dataclass(frozen=True)
class Lab:
    broker: KraftBroker
    folder: Path


@contextlib.contextmanager
def open_lab() -> Iterator[Lab]:
    note("Starting Kafka.")
    with (
        tempfile.TemporaryDirectory(prefix="sketchwatch-bench-") as scratch,
        KraftBroker(Path(scratch, "kafka"), jvm=_JVM) as broker,
    ):
        yield Lab(broker, Path(scratch))


def note(text: str) -> None:
    """Progress goes to standard error, so that the output is only Markdown."""
    print(text, file=sys.stderr, flush=True)
