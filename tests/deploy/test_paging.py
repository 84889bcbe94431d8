"""From a flood in Kafka to a page, through the shipped rules and Alertmanager routes."""

import itertools

import pytest
import yaml

from tests.support.deploy_files import RULE_FILES, read_yaml
from tests.support.rig.prometheus import Alertmanager, Prometheus
from tests.support.rig.waiting import wait_for, wait_until_equal
from tests.support.webhook import webhook

FLOODER = 'client "7" <b>'


@pytest.fixture
def pager():
    with webhook() as server:
        yield server


def hastened_rules(folder):
    """The shipped rules, waiting a second for each minute."""
    groups = [group for file in RULE_FILES for group in read_yaml(file)["groups"]]
    for rule in itertools.chain.from_iterable(group["rules"] for group in groups):
        # Prometheus takes five seconds to begin scraping, which must not count as an outage.
        if "for" in rule and rule["alert"] not in ("SketchwatchDown", "SketchwatchNotReady"):
            for wait in {"for", "keep_firing_for"} & rule.keys():
                rule[wait] = rule[wait].replace("m", "s")
    path = folder / "rules.yml"
    path.write_text(yaml.safe_dump({"groups": groups}))
    return path


def hastened_routes(pager):
    config = read_yaml("prometheus/alertmanager.yml")
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    (receiver,) = (each for each in config["receivers"] if each["name"] == "pager")
    receiver["webhook_configs"] = [{"url": pager.url}]
    return config


def ordinary(count):
    return [{"key": f"client-{number % 200}"} for number in range(count)]


def test_a_flood_pages_once_with_its_key_and_then_resolves(
    kafka, service, supervise, pager, tmp_path
):
    topic = kafka.create_topic(partitions=3)
    config = read_yaml("compose/record-keys.yaml") | {"state": {"interval": "500ms"}}
    [stream] = config["streams"].values()
    # A threshold in a window, because what is usual would take real minutes to resolve.
    alerts = {"share": "30%", "window": "5m"}
    stream["sketches"] = {"keys": {"type": "frequency", "alerts": alerts}}
    settings = {"KAFKA_BOOTSTRAP": kafka.bootstrap, "TOPIC": topic}
    pair = [service(config, env=settings) for _ in range(2)]
    alertmanager = supervise(Alertmanager(tmp_path, hastened_routes(pager))).start()
    prometheus = Prometheus(
        tmp_path,
        [copy.address for copy in pair],
        rules=[hastened_rules(tmp_path)],
        alertmanager=alertmanager,
    )
    supervise(prometheus).start()

    kafka.produce(topic, ordinary(2000))
    both_volumes = 'sum(sketchwatch_volume{sketch="keys", window="5m"})'
    wait_until_equal(lambda: prometheus.value(both_volumes), 2 * 2000)
    assert pager.alerts == []

    kafka.produce(topic, [{"key": FLOODER}] * 3000)
    (page,) = wait_for(lambda: list(pager.alerts), what="a page")
    assert page["status"] == "firing"
    assert page["labels"]["alertname"] == "SketchwatchHotKey"
    assert page["labels"]["key"] == FLOODER
    assert page["annotations"]["summary"].startswith(f'Key "{FLOODER}" of ')
    assert f" -c {pair[0].folder.parent}" in page["annotations"]["explain"]

    kafka.produce(topic, ordinary(20_000))
    wait_for(lambda: len(pager.alerts) > 1, what="the resolution")
    assert [(each["status"], each["labels"]) for each in pager.alerts] == [
        ("firing", page["labels"]),
        ("resolved", page["labels"]),
    ]
