"""One Apache Kafka node in KRaft mode, on loopback."""

import base64
import socket
import subprocess
import uuid

from tests.support.rig.cluster import Cluster
from tests.support.rig.jars import kafka_jars
from tests.support.rig.process import Process
from tests.support.rig.waiting import free_port

QUICK_SETTINGS = {
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 500,
    "log.segment.delete.delay.ms": 500,
    "log.index.size.max.bytes": 1 << 20,
    # Tests stamp records in the past and the future; only a topic's own retention deletes them.
    "log.retention.ms": -1,
    "log.message.timestamp.after.max.ms": 2**63 - 1,
}

# After a kill, the controller admits the node again only when its old session has run out.
_QUICK_RESTART = {"broker.heartbeat.interval.ms": 500, "broker.session.timeout.ms": 4000}

QUICK_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


def new_cluster_id():
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class KraftBroker(Process, Cluster):
    """Keeps its ports and data from one `start()` to the next.

    `settings` override broker properties. `listeners` adds listeners as {name: protocol}, whose
    addresses are in `addresses[name]`. `format_arguments` go to the storage tool. For example:

        KraftBroker(
            folder,
            {
                "sasl.enabled.mechanisms": "SCRAM-SHA-512",
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",  # the plain listener, for the test itself
                ...
            },
            listeners={"SECURE": "SASL_SSL"},
            format_arguments=["--add-scram", "SCRAM-SHA-512=[name=reader,password=example]"],
        )
    """

    def __init__(
        self,
        folder,
        settings=None,
        *,
        listeners=None,
        format_arguments=(),
        port=None,
        jvm=QUICK_JVM,
    ):
        Process.__init__(self, folder, "kafka")
        self.protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in self.protocols}
        if port:
            self.addresses["PLAINTEXT"] = f"127.0.0.1:{port}"
        Cluster.__init__(self, self.addresses["PLAINTEXT"])
        self.settings = dict(settings or {})
        self.format_arguments = list(format_arguments)
        self.cluster_id = new_cluster_id()
        self.data = self.folder / "data"
        self._java = ["java", *jvm, "-Dlog4j2.level=WARN", "-cp", f"{kafka_jars()}/*"]
        self._properties = self.folder / "server.properties"

    def command(self):
        return [*self._java, "kafka.Kafka", self._properties]

    def start(self, wait=True):
        settings = self._node_settings() | QUICK_SETTINGS | _QUICK_RESTART | self.settings
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        if not (self.data / "meta.properties").exists():
            self._format()
        return super().start(wait)

    def is_ready(self):
        host, port = self.bootstrap.split(":")
        socket.create_connection((host, int(port)), timeout=1).close()
        return bool(self.admin.list_topics(timeout=60).brokers)

    def _node_settings(self):
        listeners = {name: f"{name}://{address}" for name, address in self.addresses.items()}
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": self.data,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
            "listener.security.protocol.map": ",".join(map(":".join, self.protocols.items())),
        }

    def _format(self):
        arguments = [f"--cluster-id={self.cluster_id}", "-c", self._properties]
        arguments += self.format_arguments
        tool = subprocess.run(
            [*self._java, "kafka.tools.StorageTool", "format", *arguments],
            capture_output=True,
            text=True,
        )
        if tool.returncode:
            raise RuntimeError(f"Kafka's storage tool failed:\n{tool.stdout}{tool.stderr}")
