"""Brokers before Kafka 2.8 have no topic ids, and an upgrade gives every topic one."""

from tests.support.brokers import replicas, single
from tests.support.truth import Batches, wait_until_exact

# A seed shows in the error of an estimate, and three estimates do not agree by chance.
SKETCHES = {f"e{n}": {"type": "cardinality", "error": n / 100} for n in (2, 4, 8)}
SKETCHES["keys"] = {"type": "frequency"}


def estimates(running):
    return [sample.value for sample in running.scrape().series("sketchwatch_cardinality")]


def test_topics_that_gain_ids_are_the_same_topics(one_node, service):
    one_node.proxy.hide_topic_ids()
    batches = Batches(one_node).send(10_000).send(10_000)  # no estimate exceeds the volume
    running, stopped, replica, unrelated_replica = (
        service(deployment(one_node, batches.topic, sketches=SKETCHES), wait=False)
        for deployment in (single, single, replicas, replicas)
    )
    wait_until_exact(batches, running, stopped, replica, unrelated_replica)
    before = {each: estimates(each) for each in (running, stopped, replica)}
    unrelated = estimates(unrelated_replica)
    assert [each.stop() for each in (stopped, replica, unrelated_replica)] == [0, 0, 0]

    one_node.proxy.show_topic_ids()
    stopped.start(wait=False)
    replica.start(wait=False)
    wait_until_exact(batches.send(10_000), *before)
    assert {each: estimates(each) for each in before} == before  # the keys hash as they did
    assert before[replica] != unrelated  # even without ids, each deployment has its own seed
