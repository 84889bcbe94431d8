"""One of three brokers dies, or cannot be reached."""

import time

from tests.support.brokers import single
from tests.support.rig.protocol import Api
from tests.support.rig.proxied import GROUPS
from tests.support.rig.waiting import wait_for, wait_until_equal
from tests.support.truth import Batches, check_counts_on, wait_until_exact, watch

LED_BY = {1: [1, 2, 3], 2: [2, 3, 1], 3: [3, 1, 2]}


def test_a_cut_route_holds_back_only_the_stream_that_needs_it(three_nodes, service):
    split = Batches(three_nodes, 2, [LED_BY[1], LED_BY[2]]).send(1000)
    spared = Batches(three_nodes, 2, [LED_BY[1], LED_BY[3]]).send(1000)
    config = single(three_nodes, split.topic)
    config["streams"]["spared"] = config["streams"]["s"] | {"topics": spared.topic}
    running = service(config)
    wait_until_exact(split, running)

    three_nodes.proxy.cut(2)
    split.send(1000)
    # Long enough for look-ups to time out, and for whatever follows from that to be stored.
    later = time.time() + 5
    seen = watch(running, split, lambda seen: seen.at > later and seen.volume == 1500)
    assert seen.due <= 1000 or not seen.complete
    wait_until_exact(spared.send(1000), running, stream="spared")
    lag = running.scrape().value("sketchwatch_consumer_lag_records", topic=split.topic, partition=1)
    assert lag != 0

    three_nodes.proxy.restore(2)
    wait_until_exact(split, running)


def test_a_kill_of_the_node_that_coordinates_and_leads(three_nodes, service):
    """It dies while one instance is reporting offsets to it, and another is starting."""
    batches = Batches(three_nodes, 3, list(LED_BY.values())).send(1000)
    config = single(three_nodes, batches.topic)
    reporting = service(config)

    def reported():
        group = config["kafka"]["group.id"] + ".standalone"
        return sum(three_nodes.committed(group, batches.topic, 3))

    wait_until_equal(reported, 1000)
    coordinator = three_nodes.nodes[three_nodes.leader(GROUPS)]
    # Its first answers come just after the kill, when the others still name the dead leader.
    greeting = three_nodes.proxy.hold(Api.API_VERSIONS)
    starting = service(single(three_nodes, batches.topic), wait=False)
    wait_for(lambda: starting.get("/healthz") and greeting.count)
    report = three_nodes.proxy.hold(Api.OFFSET_COMMIT)
    wait_for(lambda: report.count)
    coordinator.kill()
    greeting.end()
    report.end()

    check_counts_on(batches, reporting, starting)
    wait_until_equal(reported, batches.sent)
    assert (reporting.stop(), starting.stop()) == (0, 0)
