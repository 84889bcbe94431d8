"""What the peers need beyond this environment, set up once in the user's cache folder."""

import functools
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tests.support.rig.jars import kafka_jars

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
# Quix Streams pins an older confluent-kafka than the service needs, and chdb is large.
_PACKAGES = {
    "quix": ("quixstreams==3.28.1", "datasketches==5.2.0"),
    # This is ClickHouse 25.8 LTS. In chdb 4.6, the Kafka engine never feeds its views.
    "clickhouse": ("chdb==4.0.1",),
}


@functools.cache
def python_for(program: str) -> Path:
    def build(folder: Path) -> None:
        _run(folder, sys.executable, "-m", "venv", ".")
        _run(folder, folder / "bin/pip", "install", "--quiet", *packages)

    if not (packages := _PACKAGES.get(program)):
        return Path(sys.executable)
    return _cached(program, repr((packages, sys.version)), build) / "bin/python"


@functools.cache
def streams_class_path() -> str:
    def build(folder: Path) -> None:
        shutil.copy(pom, folder)
        _run(folder, "mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=.")
        _run(folder, "javac", "-cp", "*", "-d", ".", source)

    pom, source = PROGRAMS / "pom.xml", PROGRAMS / "Streams.java"
    folder = _cached("streams", pom.read_text() + source.read_text(), build)
    return f"{folder}:{folder}/*"


@functools.cache
def protobuf_classes() -> Path:
    """The folder that holds `request_pb2.py`."""
    from grpc_tools import grpc_version

    def build(folder: Path) -> None:
        protoc = (sys.executable, "-m", "grpc_tools.protoc")
        _run(folder, *protoc, f"-I{PROGRAMS}", "--python_out=.", source)

    source = PROGRAMS / "request.proto"
    return _cached("protobuf", source.read_text() + grpc_version.VERSION, build)


@functools.cache
def checkout_of(commit: str | None) -> Path:
    """The folder that holds a commit's files, or this checkout for None."""

    def build(folder: Path) -> None:
        _run(ROOT, "git", "archive", f"--output={folder / 'files.tar'}", digest)
        _run(folder, "tar", "-xf", "files.tar")

    if commit is None:
        return ROOT
    digest = subprocess.check_output(["git", "rev-parse", commit], cwd=ROOT, text=True).strip()
    return _cached("commit", digest, build)


def _cached(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    folder = kafka_jars().with_name(f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}")
    if not (folder / "built").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        build(folder)
        (folder / "built").touch()
    return folder


def _run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)
