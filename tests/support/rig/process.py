"""A server as a child process, with its output in a file."""

import atexit
import json
import os
import signal
import subprocess
import urllib.error
import urllib.request
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from tests.support.rig.waiting import TIMEOUT, free_port, wait_for


class Process:
    """Subclasses give `command()` and `is_ready()`. It may be started again once it has ended."""

    def __init__(self, folder, name):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.name = name
        self.log_path = self.folder / f"{name}.log"
        self.log_path.touch()
        self.env = {}
        self.process = None

    @property
    def log(self):
        """All that it has printed, over every start."""
        return self.log_path.read_text(errors="replace")

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self, wait=True):
        """Start it, unless it is running, and wait until it is ready."""
        if not self.running:
            self._spawn()
        if wait:
            try:
                self.wait_until_ready()
            except BaseException:
                self.kill()
                raise
        return self

    def _spawn(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        atexit.register(self.process.kill)

    def wait_until_ready(self, timeout=2 * TIMEOUT):
        def ready():
            if not self.running:
                status = self.process.returncode
                raise RuntimeError(f"{self.name} exited with {status}:\n{self.log[-4000:]}")
            return self.is_ready()

        wait_for(ready, timeout, f"{self.name} to be ready (see {self.log_path})")

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=TIMEOUT):
        """The exit status, once it has ended. It is killed if that takes too long."""
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def stop(self, timeout=TIMEOUT):
        """Send SIGTERM and return the exit status."""
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT)  # A frozen process would never see the request.
        return self.wait(timeout)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    text: str


class HttpProcess(Process):
    """A process that answers HTTP on a loopback port of its own."""

    ready_path = "/-/ready"

    def __init__(self, folder, name):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self.headers = {}
        super().__init__(folder, f"{name}-{self.port}")

    def is_ready(self):
        return self.get(self.ready_path).status == 200

    def get(self, path, headers=None):
        """The response, whatever its status. Raises `OSError` if nothing answers."""
        request = urllib.request.Request(self.url + path, headers=self.headers | (headers or {}))
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = without_proxy.open(request, timeout=20)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Response(response.status, response.headers, response.read().decode())

    def text(self, path):
        response = self.get(path)
        if response.status != 200:
            raise AssertionError(f"GET {path} gave {response.status}: {response.text[:500]}")
        return response.text

    def json(self, path):
        return json.loads(self.text(path))
