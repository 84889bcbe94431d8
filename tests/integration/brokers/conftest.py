"""Clusters that the tests here share. Each test finds them healthy."""

import pytest

from tests.support.rig.jars import NoBrokerError
from tests.support.rig.programs import unavailable
from tests.support.rig.proxied import ProxiedCluster


def _running(tmp_path_factory, size):
    try:
        with ProxiedCluster(tmp_path_factory.mktemp("cluster"), size) as cluster:
            yield cluster
    except NoBrokerError as error:
        unavailable(str(error))


def _healthy(cluster):
    cluster.proxy.reset()
    cluster.heal()
    return cluster


@pytest.fixture(scope="package")
def _one_node(tmp_path_factory):
    yield from _running(tmp_path_factory, 1)


@pytest.fixture(scope="package")
def _three_nodes(tmp_path_factory):
    yield from _running(tmp_path_factory, 3)


@pytest.fixture
def one_node(_one_node):
    return _healthy(_one_node)


@pytest.fixture
def three_nodes(_three_nodes):
    return _healthy(_three_nodes)
