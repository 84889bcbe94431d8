"""A sampled stream on real Kafka, whatever the producers' batches are like."""

import uuid

from confluent_kafka import Producer

from tests.support.rig.waiting import wait_for, wait_until_equal

RECORDS = 15_000
PRODUCERS = {
    "single": {"batch.num.messages": 3},
    "just-over": {"batch.size": 17_000},
    "huge": {"linger.ms": 500},
    "transactions": {"transactional.id": uuid.uuid4().hex},
}


def produce(kafka, topic, settings):
    producer = Producer({"bootstrap.servers": kafka.bootstrap, **settings})
    if is_transactional := "transactional.id" in settings:
        producer.init_transactions()
    for _ in range(3):
        if is_transactional:
            producer.begin_transaction()
        for n in range(RECORDS // 3):
            producer.produce(topic, b"." * 80, "hot" if n % 2 else f"k{n}", n // 2 % 2)
        producer.commit_transaction() if is_transactional else producer.flush()


def test_volume_and_bounds_are_right_through_a_kill(kafka, service):
    topics = {kafka.create_topic(partitions=2): settings for settings in PRODUCERS.values()}
    stream = {"topics": list(topics), "sample": 500, "windows": ["15m"]}
    config = {"kafka": {"bootstrap.servers": kafka.bootstrap}, "state": {"interval": "500ms"}}
    running = service(config | {"streams": {"s": stream}})

    def results():
        return running.json("/api/v1/results")["results"]

    for topic, settings in topics.items():
        produce(kafka, topic, settings)
    wait_for(lambda: any(each.get("volume") for each in results()))
    running.kill()
    running.start()

    def volumes():
        found = {each["labels"].get("topic"): each.get("volume", 0) for each in results()}
        *plain, with_markers = (found.get(topic, 0) for topic in topics)
        return [*plain, round(with_markers, -3)]  # markers leave the volume a little in doubt

    wait_until_equal(volumes, [RECORDS] * 4, 90)
    found = {each["labels"]["topic"]: each for each in results()}
    assert sum(each["sampled_ratio"] for each in found.values()) < len(found) / 2
    for each in found.values():
        hot = each["top"][0]
        assert hot["lower_bound"] <= RECORDS / 2 <= hot.get("upper_bound", hot["estimate"])
