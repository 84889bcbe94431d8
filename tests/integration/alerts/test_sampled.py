"""A sampled stream raises the alerts that it would raise from every record, and no others."""

import random

import pytest

from tests.support.memory_kafka.service import Deployment

pytestmark = pytest.mark.server  # it takes too long for `make quick`

PARTITIONS = 3
SKETCHES = {
    "keys": {"type": "frequency", "by": "topic"},
    "partitions": {"type": "frequency", "field": "partition", "by": "topic"},
}
# The share of one key, before the incident and during it. The backfill makes about six visits for
# each minute, so any key may usually have had a sixth, and a flood must be well over 45%.
SHARES = {"mixed": (0, 0.8), "bursty": (0, 0.8), "periodic": (0, 0.8), "leader": (0.4, 0.4)}
TOPICS = [*SHARES, "skewed", "drops", "healthy"]


def second_of(topic, stamp, is_incident, draw):
    """Yields one second's records."""
    share, burst = SHARES.get(topic, (0, 0))[is_incident], draw.random()
    rate = (1 if topic == "drops" else 45) if is_incident else 15
    for n in range(rate):
        chance = {"bursty": burst, "periodic": stamp // 1000 % 5 / 5}.get(topic, draw.random())
        key = "hot" if chance < share else f"k{draw.randrange(1000)}"
        partition = 0 if topic == "skewed" and n % 10 else draw.randrange(PARTITIONS)
        yield {"key": key, "value": "{}", "partition": partition, "timestamp": stamp}


@pytest.mark.parametrize("sample", [{}, {"sample": 80}], ids=["whole", "sampled"])
def test_shares_skew_and_volume_get_the_same_verdicts(memory, tmp_path, sample):
    random.seed(1)
    draw, clock, deployment = random.Random(1), memory.clock, Deployment(memory, tmp_path, "10s")
    for topic in TOPICS:
        memory.create_topic(PARTITIONS, name=topic)
    produced = clock.now - 25 * 60_000
    incident = clock.now + 60_000
    deployment.start({"s": {"topics": TOPICS, "sketches": SKETCHES, **sample}}, seconds=0)
    [node], fired = deployment.nodes, set()
    while clock.now < incident + 7 * 60_000 + 30_000:
        while produced + 1000 <= clock.now:
            produced += 1000
            for topic in TOPICS:
                memory.produce(topic, second_of(topic, produced, produced > incident, draw))
        node.runner.step()
        clock.sleep(0.4)
        breaches = node.published.snapshot.breaches()
        fired |= {(each.alert.name, each.about["topic"]) for each in breaches if each.is_firing}

    assert fired == {
        *(("HotKey", topic) for topic in ("mixed", "bursty", "periodic")),
        ("PartitionSkew", "skewed"),
        ("VolumeDrop", "drops"),
    }
    ratios = [group.sampled_ratio for group in node.view("5m", "keys").results()]
    assert not sample or sorted(ratios)[-2] < 0.4
