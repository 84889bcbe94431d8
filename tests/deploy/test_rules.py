import re

import pytest

from consumer.state.checkpoint import GapReason
from consumer.web.catalog import ALL, OF_ALERTS
from tests.deploy import timelines
from tests.deploy.service_stories import SERVICE_STORIES, UNEQUAL_COPIES
from tests.deploy.traffic_stories import TRAFFIC_STORIES
from tests.support.deploy_files import DEPLOY, ROOT, alerts, panel_queries, rules
from tests.support.rig.prometheus import promtool

pytestmark = pytest.mark.server  # promtool


def each(stories):
    return pytest.mark.parametrize("story", stories, ids=lambda story: story.name)


@each(TRAFFIC_STORIES + SERVICE_STORIES)
@pytest.mark.parametrize("copies", [timelines.one_copy, timelines.two_copies])
def test_an_alert_fires_once_and_only_when_it_should(story, copies, tmp_path):
    timelines.run(story, copies(story), tmp_path)


@each([story for story in TRAFFIC_STORIES if story.alert])
def test_replacing_pods_does_not_delay_an_alert(story, tmp_path):
    timelines.run(story, timelines.replaced_every_three_minutes(story), tmp_path)


@each(UNEQUAL_COPIES)
def test_the_sound_copy_of_two_is_believed(story, tmp_path):
    timelines.run(story, timelines.two_copies(story), tmp_path)


def test_every_alert_has_a_story_in_which_it_fires():
    told = {story.alert for story in TRAFFIC_STORIES + SERVICE_STORIES + UNEQUAL_COPIES}
    assert told - {None} == {rule["alert"] for rule in alerts()}


@pytest.mark.parametrize("rule", alerts(), ids=lambda rule: rule["alert"])
def test_an_alert_says_when_to_change_it_and_links_to_its_runbook(rule):
    link, anchor = rule["annotations"]["runbook_url"].split("#")
    page = re.fullmatch(r'{{ or \$externalLabels.runbook "(.*)" }}', link)[1]
    assert anchor == rule["alert"].lower()
    assert f"\n## {rule['alert']}\n" in (ROOT / page).read_text(encoding="utf-8")
    assert rule["annotations"]["tuning"]


def test_rules_panels_and_runbook_name_only_declared_metrics():
    texts = [rule["expr"] for rule in rules()] + [query for _, query in panel_queries()]
    texts.append((ROOT / "docs/runbook.md").read_text(encoding="utf-8"))
    named = set(re.findall(r"(?<!:)\bsketchwatch_\w+", " ".join(texts)))
    assert named
    assert named - {metric.full_name for metric in ALL} == set()


def test_every_alert_gauge_is_read_by_a_rule_or_a_panel():
    text = " ".join(map(str, [*rules(), *panel_queries()]))
    assert [gauge.name for gauge in OF_ALERTS if gauge.full_name not in text] == []


def test_the_runbook_has_a_remedy_for_every_gap():
    gaps = (ROOT / "docs/runbook.md").read_text(encoding="utf-8").partition("\n## Gaps\n")[2]
    assert [reason for reason in GapReason if f"`{reason}`" not in gaps] == []


def test_the_prometheus_configuration_is_valid():
    output = promtool("check", "config", "--lint-fatal", DEPLOY / "prometheus/prometheus.yml")
    assert "2 rule files found" in output
