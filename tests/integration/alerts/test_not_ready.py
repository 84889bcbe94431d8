"""A real process that waits for Kafka, or for its state topic, raises NotReady."""

import socket
import uuid

from tests.integration.alerts.replay import Replay
from tests.support.rig.waiting import wait_for


def expect_not_ready(running, waits_for, folder):
    """Its scrape does not change while it waits, so one stands for six minutes of them."""
    wait_for(lambda: waits_for in running.log)
    played = Replay(folder, [[running.scrape().text] * 13] * 2)
    played.expect(("NotReady", {"severity": "critical"}))


def config(bootstrap, **more):
    return {"kafka": {"bootstrap.servers": bootstrap}, "streams": {"s": {"topics": "t"}}, **more}


def test_kafka_is_unreachable_from_the_first_start(service, tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        running = service(config(f"127.0.0.1:{refusing.getsockname()[1]}"), wait=False)
        expect_not_ready(running, "Connection refused", tmp_path)


def test_a_serving_replica_waits_for_its_topic(kafka, service, tmp_path):
    state = {"topic": f"absent-{uuid.uuid4().hex}"}
    running = service(config(kafka.bootstrap, state=state), "--role", "serve", wait=False)
    expect_not_ready(running, state["topic"], tmp_path)
