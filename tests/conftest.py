"""Fixtures and options for every test."""

import hashlib
import logging
import os
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from tests.support.clusters import cluster_of
from tests.support.memory_kafka import MemoryCluster
from tests.support.memory_kafka.service import Deployment
from tests.support.rig.kafka import KraftBroker, NoBrokerError, shared_kafka
from tests.support.rig.programs import unavailable
from tests.support.rig.service import Service

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
# Deriving a key from the `secret` is slow on purpose, and most tests load a file that has one.
hashlib.scrypt = cache(hashlib.scrypt)

_SERVER_FIXTURES = {"one_node", "three_nodes", "kafka", "secure", "supervise", "browser"}
_PROCESSES = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--faults", type=int, default=5, help="faults in the chaos test")
    parser.addoption("--fault-seed", type=int, default=10, help="chooses and orders those faults")
    parser.addoption("--protocol", default="cooperative", help="of its group; or eager, consumer")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not _SERVER_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("server")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for process in item.stash.get(_PROCESSES, []):
            report.sections.append((f"End of {process.log_path}", process.log[-6000:]))
    return report


@pytest.fixture
def supervise(request):
    """Takes a rig process and returns it. It is killed after the test; a failure shows its log."""

    def add(process):
        request.node.stash.setdefault(_PROCESSES, []).append(process)
        request.addfinalizer(process.kill)
        return process

    return add


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The cluster that all tests share, parallel ones too. Use topics and groups of your own."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    try:
        with shared_kafka(folder / "kafka") as cluster:
            yield cluster
            if cluster.created_topics:
                deletions = cluster.admin.delete_topics(list(cluster.created_topics))
                for deletion in deletions.values():
                    deletion.exception()  # Waits. A test may have deleted the topic by itself.
    except NoBrokerError as error:
        unavailable(f"no KAFKA_BOOTSTRAP and no Docker engine; {error}")


@pytest.fixture(params=["memory", pytest.param("real", marks=pytest.mark.server)])
def cluster(request):
    """Runs the test twice: on Kafka in memory, and on the shared real one."""
    return cluster_of(request, request.param)


@pytest.fixture
def own_kafka(tmp_path, supervise):
    """A running broker for this test alone, to stop, kill and start again."""
    try:
        return supervise(KraftBroker(tmp_path / "kafka")).start()
    except NoBrokerError as error:
        unavailable(str(error))


@pytest.fixture
def service(tmp_path_factory, supervise):
    """`service(config, *args)` gives a started, ready `Service` in a folder of its own.

    `start=False` leaves it stopped, `wait=False` does not wait for /readyz, and `folder=` shares
    another's state.
    """

    def make(config, *args, folder=None, env=None, start=True, wait=True):
        folder = folder or tmp_path_factory.mktemp("service")
        made = supervise(Service(config, folder, *args, env=env))
        return made.start(wait) if start else made

    return make


@pytest.fixture
def memory():
    """Kafka in memory, at noon."""
    return MemoryCluster()


@pytest.fixture(params=["single", "replicas"])
def deployment(request, memory, tmp_path):
    """The real loop on `memory`, not yet started: as one instance, and then as replicas."""
    made = Deployment(memory, tmp_path if request.param == "single" else None)
    yield made
    for node in made.nodes:
        node.kill()


@pytest.fixture(autouse=True)
def _log_levels():
    """A command that runs in this process sets them, and would hide the next test's lines."""
    yield
    for name in ("consumer", "librdkafka"):
        logging.getLogger(name).setLevel(logging.NOTSET)
