import pytest

from deploy.generate import generated_files
from tests.support.deploy_files import dashboards


@pytest.mark.parametrize("path", generated_files(), ids=lambda path: path.name)
def test_a_generated_file_is_up_to_date(path):
    assert path.read_text(encoding="utf-8") == generated_files()[path], "run `make dashboards`"


@pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])
def test_a_dashboard_fits_any_data_source(dashboard):
    variables = [variable["name"] for variable in dashboard["templating"]["list"]]
    assert variables == ["datasource", "stream", "sketch", "window"]
    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    assert {panel["datasource"]["uid"] for panel in panels} == {"${datasource}"}


@pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])
def test_panels_neither_overlap_nor_leave_the_grid(dashboard):
    cells = [
        (box["x"] + x, box["y"] + y)
        for box in (panel["gridPos"] for panel in dashboard["panels"])
        for x in range(box["w"])
        for y in range(box["h"])
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23
