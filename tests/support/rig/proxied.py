"""A Kafka cluster on loopback, with a proxy before each node."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaException, Producer

from tests.support.rig.cluster import Cluster
from tests.support.rig.kraft import KraftBroker, new_cluster_id
from tests.support.rig.proxy import Proxy
from tests.support.rig.waiting import TIMEOUT, wait_for

GROUPS, TRANSACTIONS = "__consumer_offsets", "__transaction_state"


class ProxiedCluster(Cluster):
    """Every node has a copy of every topic, and a majority must store each record.

    The test's own clients go straight to `bootstrap`. Give the service `proxy.bootstrap`.
    `nodes` maps ids, from 1, to brokers that can be stopped, killed and started.
    """

    def __init__(self, folder, size=3):
        self.nodes = {
            node: KraftBroker(folder / f"node-{node}", listeners={"PROXIED": "PLAINTEXT"})
            for node in range(1, size + 1)
        }
        super().__init__(",".join(broker.bootstrap for broker in self.nodes.values()))
        self.proxy = Proxy({node: b.addresses["PROXIED"] for node, b in self.nodes.items()})
        voters = [f"{node}@{b.addresses['CONTROLLER']}" for node, b in self.nodes.items()]
        cluster_id = new_cluster_id()
        for node, broker in self.nodes.items():
            advertised = broker.addresses | {"PROXIED": self.proxy.addresses[node]}
            broker.cluster_id = cluster_id
            broker.settings = {
                "node.id": node,
                "controller.quorum.voters": ",".join(voters),
                "advertised.listeners": ",".join(map("://".join, advertised.items())),
                "default.replication.factor": size,
                "offsets.topic.replication.factor": size,
                "transaction.state.log.replication.factor": size,
                "min.insync.replicas": size // 2 + 1,
                "transaction.state.log.min.isr": size // 2 + 1,
                "auto.leader.rebalance.enable": "false",  # leaders stay where a test put them
                "replica.fetch.backoff.ms": 200,
                "num.network.threads": 1,
                "num.io.threads": 4,
            }

    def __enter__(self):
        try:
            self.heal()
            self._create_internal_topics()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.proxy.close()
        for broker in self.nodes.values():
            broker.kill()

    def heal(self):
        """Starts the nodes that are down, and waits until every copy is in sync."""
        down = [broker for broker in self.nodes.values() if not broker.running]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda broker: broker.start(wait=False), down))
        for broker in down:
            broker.wait_until_ready()
        wait_for(self._in_sync, 2 * TIMEOUT, "every copy to be in sync", interval=0.2)

    def leader(self, topic, partition=0):
        """The node's id. GROUPS and TRANSACTIONS have one partition, led by the coordinator."""

        def running_leader():
            with contextlib.suppress(KafkaException, KeyError):
                found = self.admin.list_topics(topic, timeout=5).topics[topic]
                node = found.partitions[partition].leader
                return self.nodes[node].running and node

        return wait_for(running_leader, what=f"a leader of {topic}")

    def _in_sync(self):
        with contextlib.suppress(KafkaException):
            metadata = self.admin.list_topics(timeout=5)
            partitions = [
                p for topic in metadata.topics.values() for p in topic.partitions.values()
            ]
            whole = all(len(p.isrs) == len(p.replicas) for p in partitions)
            return whole and len(metadata.brokers) == len(self.nodes)

    def _create_internal_topics(self):
        """Kafka makes them on first use, which would fail if a test had a node down by then."""
        producer = Producer(self.client_settings() | {"transactional.id": "first"})
        producer.init_transactions(TIMEOUT)
        self.committed("first", TRANSACTIONS, 1)
