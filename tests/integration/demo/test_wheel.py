from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[3]


def test_the_wheel_holds_the_page_and_the_demo(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    page = [file.relative_to(ROOT).as_posix() for file in ROOT.glob("consumer/web/static/*")]
    assert "consumer/web/static/index.html" in page
    with ZipFile(wheel) as contents:
        assert {*page, "consumer/cli/demo.yaml"} <= set(contents.namelist())
        assert b"## SketchwatchHotKey" in contents.read("consumer/web/static/runbook.txt")
