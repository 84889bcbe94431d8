"""Small configurations, and what a scrape says of them."""

import json
import threading
import time
import uuid
from contextlib import contextmanager

from confluent_kafka import Producer

from consumer.config.load import load_file
from consumer.query.snapshot import PublishedState
from consumer.runtime import Clocks, wall_clock
from consumer.service.runner import Requests, Runner
from tests.support.rig.waiting import wait_for, wait_until_equal

SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000


def now():
    return time.time_ns() // 1_000_000


def config_for(kafka, topics, *, state=None, client=None, **stream):
    """One stream, `s`. By default its only sketch is `keys`, on the record key."""
    stream = {
        "sketches": {"keys": {"type": "frequency", "min_count": 1}},
        "windows": ["1h"],
        **stream,
    }
    group = f"group-{uuid.uuid4().hex[:8]}"
    return {
        "kafka": {"bootstrap.servers": kafka.bootstrap, "group.id": group, **(client or {})},
        "state": {"interval": "300ms", **(state or {})},
        "streams": {"s": {"topics": topics, **stream}},
    }


def record(key="k", value=None, **more):
    return {"key": key, "value": json.dumps({} if value is None else value), **more}


def records(count, key="k", **more):
    return [record(key, **more)] * count


def transact(kafka, topic, *, commit):
    """Five records. With `commit=None` the transaction stays open while its producer lives."""
    producer = Producer(kafka.client_settings() | {"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    for _ in range(5):
        producer.produce(topic, key=uuid.uuid4().hex)
    producer.flush()
    if commit is not None:
        (producer.commit_transaction if commit else producer.abort_transaction)()
    return producer


@contextmanager
def in_this_process(unstarted, role="all", clock=wall_clock):
    requests, published = Requests(), PublishedState(load_file(unstarted.config_path))
    runner = Runner(published, role, requests, None, lambda: None, Clocks(wall=clock))
    thread = threading.Thread(target=runner.run)
    thread.start()
    try:
        yield published
    finally:
        requests.stop = True
        thread.join()


def gauge(running, name, **labels):
    return running.scrape().value(f"sketchwatch_{name}", **labels)


def wait_for_gauge(running, name, expected, **labels):
    __tracebackhide__ = True
    wait_until_equal(lambda: gauge(running, name, **labels), expected)


def settle(running):
    """A scrape whose windows hold all that was produced before the call."""
    moment = time.time()

    def caught_up():
        asked = time.time()
        scrape = running.scrape()
        lags = [lag.value for lag in scrape.series("sketchwatch_window_lag_seconds")]
        return scrape if lags and asked - max(lags) > moment else None

    return wait_for(caught_up, what="the windows to reach the present")
