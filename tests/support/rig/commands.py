"""A command in a process of its own, forked from one that has the slow imports behind it."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

from consumer.cli.main import main
from tests.support.rig.waiting import TIMEOUT

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [f"consumer.cli.{name}" for name in ("main", "check", "demo", "inspect", "scan")]
)


def run_command(arguments, folder, *, stdin=b"", env=None):
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("stdin", "stdout", "stderr")]
        files[0].write_bytes(stdin)
        job = [str(each) for each in arguments], folder, os.environ | (env or {}), files
        process = _CONTEXT.Process(target=_run, args=job)
        process.start()
        process.join(TIMEOUT)
        process.kill()
        output = (file.read_bytes().decode() for file in files[1:])
        return CompletedProcess(arguments, process.exitcode, *output)


def _run(arguments, folder, env, files):
    for descriptor, file in enumerate(files):
        os.dup2(os.open(file, os.O_RDWR | os.O_CREAT), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, sys.stdin = ["sketchwatch", *arguments], open(0)  # noqa: SIM115
    main()
