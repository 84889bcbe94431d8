"""A real Kafka, from wherever this machine can get one.

`python -m tests.support.rig.kafka` runs a broker on 127.0.0.1:9092 until it is interrupted.
"""

import contextlib
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path

from tests.support.rig.cluster import Cluster
from tests.support.rig.jars import NoBrokerError
from tests.support.rig.kraft import QUICK_SETTINGS, KraftBroker
from tests.support.rig.locks import locked
from tests.support.rig.programs import require

__all__ = ["Cluster", "KraftBroker", "NoBrokerError", "any_kafka", "require", "shared_kafka"]

IMAGE = "confluentinc/cp-kafka:8.1.0"  # Apache Kafka 4.1


@contextlib.contextmanager
def any_kafka(folder):
    """The cluster at KAFKA_BOOTSTRAP, else a container, else a node run from the jars."""
    if bootstrap := os.environ.get("KAFKA_BOOTSTRAP"):
        yield Cluster(bootstrap)
    elif _docker_answers():
        with _container() as container:
            yield Cluster(container.get_bootstrap_server())
    else:
        with KraftBroker(folder) as broker:
            yield broker


@contextlib.contextmanager
def shared_kafka(folder):
    """One `any_kafka` for all processes that name this folder.

    The first to ask starts it, and stops it when the last has finished.
    """
    folder.mkdir(exist_ok=True)
    address, users = folder / "bootstrap", folder / "users.lock"
    with contextlib.ExitStack() as ownership:

        def wait_for_other_users():
            with locked(users):
                address.unlink()

        with locked(users, shared=True):
            with locked(folder / "start.lock"):
                if not address.exists():
                    cluster = ownership.enter_context(any_kafka(tempfile.mkdtemp(dir=folder)))
                    address.write_text(cluster.bootstrap)
                    ownership.callback(wait_for_other_users)
            yield Cluster(address.read_text())


def _docker_answers():
    if "DOCKER_HOST" not in os.environ and not Path("/var/run/docker.sock").exists():
        return False
    import docker

    try:
        with contextlib.closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def _container():
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer(IMAGE).with_kraft()
    for name, value in QUICK_SETTINGS.items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
    return container


def main(port=9092):
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            sys.exit(f"Something already listens on 127.0.0.1:{port}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for_people = {"auto.create.topics.enable": "true", "num.partitions": 4}
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            KraftBroker(folder, for_people, port=port) as broker,
        ):
            print(f"Kafka is on {broker.bootstrap}. Ctrl-C stops it and deletes its data.")
            sys.stdout.flush()
            broker.wait(timeout=None)
            sys.exit(f"Kafka stopped:\n{broker.log[-4000:]}")
    except NoBrokerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
