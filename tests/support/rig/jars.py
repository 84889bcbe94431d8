"""Apache Kafka's jars, fetched by Maven once for each user."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.rig.locks import locked

POM = Path(__file__).with_name("pom.xml")


class NoBrokerError(RuntimeError):
    """This machine cannot run a broker; the message says what it lacks."""


def kafka_jars():
    """The folder of jars. Any number of processes may ask at once."""
    _need("java", "Java 17 or newer")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sketchwatch"
    cache.mkdir(parents=True, exist_ok=True)
    jars = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    with locked(cache / "fetch.lock"):
        if not jars.is_dir():
            _fetch(jars)
    return jars


def _need(program, what):
    if not shutil.which(program):
        raise NoBrokerError(f"a local Kafka broker needs {what}, and {program} is not on PATH")


def _fetch(jars):
    _need("mvn", "Maven to fetch its jars")
    with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
        shutil.copy(POM, scratch)
        maven = subprocess.run(
            ["mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=jars"],
            cwd=scratch,
            capture_output=True,
            text=True,
        )
        if maven.returncode:
            raise NoBrokerError(f"Maven could not fetch Kafka's jars:\n{maven.stdout[-2000:]}")
        Path(scratch, "jars").rename(jars)
