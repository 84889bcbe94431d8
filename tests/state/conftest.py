from contextlib import ExitStack

import pytest

from tests.support.clusters import cluster_of
from tests.support.stores import FolderPlace, TopicPlace


@pytest.fixture
def folder_place(tmp_path):
    with ExitStack() as stack:
        yield FolderPlace(stack, tmp_path / "state")


@pytest.fixture
def topic_place(cluster, monkeypatch):
    # These tests do not retry as the service does, and a broker's first transaction is slow.
    monkeypatch.setattr("consumer.kafka.confluent._STEP_TIMEOUT", 30)
    monkeypatch.setattr("consumer.kafka.admin.LEAST_TIMEOUT", 30)
    with ExitStack() as stack:
        yield TopicPlace(stack, cluster)


@pytest.fixture(params=["folder", "memory", pytest.param("real", marks=pytest.mark.server)])
def place(request, tmp_path, monkeypatch):
    monkeypatch.setattr("consumer.kafka.confluent._STEP_TIMEOUT", 30)
    with ExitStack() as stack:
        if request.param == "folder":
            yield FolderPlace(stack, tmp_path / "state")
        else:
            yield TopicPlace(stack, cluster_of(request, request.param))
