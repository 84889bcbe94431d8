import sys

import pytest

from tests.support.browser import chromium, visit  # noqa: F401
from tests.support.rig.process import HttpProcess


class Demo(HttpProcess):
    """`sketchwatch demo`, with a folder of its own for temporary files."""

    ready_path = "/readyz"

    def __init__(self, folder):
        super().__init__(folder, "demo")
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()
        self.env = {"TMPDIR": str(self.temporary)}

    def command(self):
        return [sys.executable, "-m", "consumer", "demo", "--listen", self.address]

    def results(self, sketch, window="1m"):
        return self.json(f"/api/v1/results?sketch={sketch}&window={window}")["results"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Demo(tmp_path_factory.mktemp("demo")) as running:
        yield running


@pytest.fixture
def own_demo(tmp_path, supervise):
    """Not started."""
    return supervise(Demo(tmp_path))
