"""Seeded faults of every kind, under load. `make chaos` runs many."""

import itertools
import random
import signal
import threading
import time

import pytest
from confluent_kafka.admin import NewPartitions

from tests.replicas.support import QUICKLY_COMPACTED, replica_config
from tests.rig.waiting import wait_for
from tests.service.load import Load
from tests.service.support import gauge, settle

MOST_PARTITIONS = 24
SESSION_SECONDS = {"cooperative": 3, "consumer": 6}


class Faults:
    def __init__(self, kafka, topic, new_replica, session_seconds, chance):
        self._kafka, self._topic, self._new_replica = kafka, topic, new_replica
        self._session_seconds, self._chance = session_seconds, chance
        self._partitions = 4
        self.replicas = [new_replica() for _ in range(2)]

    def sequence(self, count):
        """Each kind at least once, if the count allows."""
        common = [self.kill, self.freeze, self.add_replica, self.remove_replica]
        every = [*common, self.add_partition, self.restart_broker]
        faults = every + self._chance.choices(every + 3 * common, k=max(count - len(every), 0))
        self._chance.shuffle(faults)
        return faults[:count]

    def kill(self):
        replica = self._chance.choice(self.replicas)
        replica.kill()
        replica.start(wait=False)

    def freeze(self):
        replica = self._chance.choice(self.replicas)
        replica.signal(signal.SIGSTOP)
        time.sleep(self._session_seconds + self._chance.uniform(0.5, 2))
        replica.signal(signal.SIGCONT)

    def add_replica(self):
        self.replicas.append(self._new_replica())
        if len(self.replicas) > 3:
            self.remove_replica()

    def remove_replica(self):
        replica = self.replicas.pop(self._chance.randrange(len(self.replicas)))
        if not self.replicas:
            self.add_replica()
        wait_for(lambda: replica.get("/healthz"))  # until then it has no signal handler
        assert replica.stop() == 0

    def add_partition(self):
        if self._partitions < MOST_PARTITIONS:
            self._partitions += 1
            more = NewPartitions(self._topic, self._partitions)
            self._kafka.admin.create_partitions([more], request_timeout=60)[self._topic].result()

    def restart_broker(self):
        self._chance.choice([self._kafka.kill, self._kafka.stop])()
        self._kafka.start()


@pytest.mark.parametrize("protocol", ["cooperative", "consumer"])
def test_volume_stays_exact_through_faults(own_kafka, service, request, protocol):
    count, chance = request.config.getoption("--faults") // 2, random.Random(protocol)
    topic, state = own_kafka.create_topic(4), own_kafka.create_topic(1, QUICKLY_COMPACTED)
    config = replica_config(own_kafka, topic, protocol, state, windows=["2h"])
    config["kafka"]["reconnect.backoff.max.ms"] = 500

    def new_replica():
        return service(config, "--role", "ingest", wait=False)

    faults = Faults(own_kafka, topic, new_replica, SESSION_SECONDS[protocol], chance)
    serving, scrapes, done = service(config, "--role", "serve"), [], threading.Event()

    def keep_scraping():
        while not done.wait(0.1):
            scrapes.append((gauge(serving, "volume") or 0, load.sent))

    with Load(own_kafka, topic, per_second=2000) as load:
        scraper = threading.Thread(target=keep_scraping)
        scraper.start()
        try:
            for number, fault in enumerate(faults.sequence(count)):
                if number % 3 == 0:  # faults must also hit replicas that are at work
                    sent = load.sent
                    wait_for(lambda sent=sent: scrapes and scrapes[-1][0] > sent, timeout=120)
                time.sleep(chance.uniform(0, 1.5))
                fault()
                assert all(replica.running for replica in faults.replicas)
        finally:
            done.set()
            scraper.join()

    assert [(shown, sent) for shown, sent in scrapes if shown > sent] == []
    assert all(a <= b for (a, _), (b, _) in itertools.pairwise(scrapes))
    for replica in (serving, service(config, "--role", "serve")):
        scrape = settle(replica)
        assert scrape.value("sketchwatch_volume") == load.sent
        assert scrape.value("sketchwatch_window_complete") == 1
        lower = scrape.value("sketchwatch_frequency_lower_bound", key="hot")
        assert lower <= load.hot <= scrape.value("sketchwatch_frequency", key="hot")
