"""Thirty topics in real time, through the shipped example, rules and routes: `make alert-run`.

Nothing is hastened, so it takes eight minutes, and the default test run leaves it out.
"""

import random
import time

from confluent_kafka import Producer

from tests.integration.alerts import traffic
from tests.integration.alerts.traffic import Record, between, both, crowd, each, of_size, one_key
from tests.support.deploy_files import ROOT, RULE_FILES, read_yaml
from tests.support.rig.prometheus import Alertmanager, Prometheus
from tests.support.webhook import webhook

SECONDS = 8 * 60


def zipf(chance):
    """The first of 5,000 keys has about 8%."""
    return Record(f"user-{int(5000 ** chance.random())}", of_size(chance.randrange(50, 2000)))


HEALTHY = {
    **{name.replace(" ", "-"): topic for name, topic in traffic.HEALTHY.items()},
    **{f"popular-keys-{count}": (count, each(zipf)) for count in (1, 3, 6, 12, 24)},
    **{f"even-{count}": (count, crowd(40)) for count in (6, 12, 48)},
    "no-keys-24": (24, one_key(None, 40)),
    "idle": (3, both()),
    "batches": (6, lambda second, chance: crowd(3000)(second, chance) if second % 120 == 0 else []),
    "a-short-burst": (3, both(crowd(), between(60, 120, one_key("burst", 200)))),
    "a-key-at-a-fifth": (3, both(crowd(40), one_key("steady", 10))),
    "few-records": (12, crowd(1)),
}
UNHEALTHY = {
    "hot-key": (3, both(crowd(), one_key("flooder", 15, partition=1))),
    "hot-bytes": (
        3,
        both(crowd(value=of_size(100)), one_key("bulk", 1, value=of_size(5000), partition=2)),
    ),
    "skewed-records": (24, traffic.skewed_records(7, "big-tenant")),
    "skewed-bytes": (24, traffic.skewed_bytes(5, "big-rows")),
}
TRUE_ALERTS = {
    ("pager", "HotKey", "hot-key", "key_records", '["1","flooder"]'),
    ("pager", "HotKey", "hot-key", "key_bytes", '["1","flooder"]'),
    ("pager", "HotKey", "hot-bytes", "key_bytes", '["2","bulk"]'),
    ("tickets", "PartitionSkew", "skewed-records", "partition_records", "7"),
    ("tickets", "PartitionSkew", "skewed-records", "partition_bytes", "7"),
    ("tickets", "PartitionSkew", "skewed-bytes", "partition_bytes", "5"),
}


def produce(kafka, topics):
    producer, chance, start = Producer(kafka.client_settings()), random.Random(1), time.monotonic()
    for second in range(SECONDS):
        for name, (_, kind) in topics.items():
            for key, value, partition, _ in kind(second, chance):
                producer.produce(name, value, key, -1 if partition is None else partition)
        producer.poll(0)
        time.sleep(max(0, start + second + 1 - time.monotonic()))
    producer.flush()


def test_the_true_alerts_are_sent_and_no_others(own_kafka, service, supervise, tmp_path):
    topics = HEALTHY | UNHEALTHY
    assert len(topics) == 30
    for name, (partitions, _) in topics.items():
        own_kafka.create_topic(partitions, name=name)
    example = (ROOT / "config/hot-partitions.yaml").read_text()
    pair = [service(example, env={"KAFKA_BOOTSTRAP": own_kafka.bootstrap}) for _ in range(2)]
    with webhook() as hook:
        routes = read_yaml("prometheus/alertmanager.yml")
        for receiver in routes["receivers"]:
            receiver["webhook_configs"] = [{"url": hook.url}]
        manager = supervise(Alertmanager(tmp_path, routes)).start()
        targets = [copy.address for copy in pair]
        options = {"rules": RULE_FILES, "alertmanager": manager, "interval": "15s"}
        supervise(Prometheus(tmp_path, targets, **options)).start()
        produce(own_kafka, topics)

    sent = {}
    for alert in hook.alerts:
        labels = alert["labels"]
        name = labels["alertname"].removeprefix("Sketchwatch")
        where = (
            labels.get("topic"),
            labels.get("sketch"),
            labels.get("key", labels.get("partition")),
        )
        sent[alert["receiver"], name, *where] = alert["annotations"]["summary"]
    print(
        "",
        *(f"{receiver}: {name}: {text}" for (receiver, name, *_), text in sent.items()),
        sep="\n",
    )
    assert sent.keys() == TRUE_ALERTS
    assert {alert["status"] for alert in hook.alerts} == {"firing"}
