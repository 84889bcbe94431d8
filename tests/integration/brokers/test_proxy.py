"""The faults that the other tests here lean on do reach a client."""

import time

import pytest
from confluent_kafka import KafkaException, TopicCollection
from confluent_kafka.admin import ConfigResource, NewTopic

from tests.support.rig.cluster import Cluster
from tests.support.rig.protocol import UNKNOWN_SERVER_ERROR, Api
from tests.support.rig.proxy import MSK_SERVERLESS_SETTINGS
from tests.support.rig.waiting import wait_for


def behind_proxy(kafka):
    return Cluster(kafka.proxy.bootstrap)


def test_an_answer_is_held_as_often_as_asked(one_node):
    topic, client = one_node.create_topic(), behind_proxy(one_node)
    hold, began = one_node.proxy.hold(Api.LIST_OFFSETS, seconds=0.5, times=1), time.monotonic()
    assert client.end_offsets(topic) == {0: 0}
    assert time.monotonic() - began >= 0.5
    assert (client.end_offsets(topic), hold.count) == ({0: 0}, 1)


@pytest.mark.parametrize("black_hole", [False, True])
def test_a_cut_route_stops_only_clients_of_the_proxy(one_node, black_hole):
    topic, client = one_node.create_topic(), behind_proxy(one_node)
    assert topic in client.topics()
    one_node.proxy.cut(1, black_hole)
    with pytest.raises(KafkaException):
        client.admin.list_topics(timeout=0.5)
    assert topic in one_node.topics()
    one_node.proxy.restore(1)
    assert topic in client.topics()


def test_topic_ids_are_hidden_and_shown(one_node):
    topic = one_node.create_topic()

    def topic_id(cluster):
        answer = cluster.admin.describe_topics(TopicCollection([topic]))[topic]
        return str(answer.result().topic_id)

    one_node.proxy.hide_topic_ids()
    assert topic_id(behind_proxy(one_node)) == "A" * 22
    one_node.proxy.show_topic_ids()
    assert topic_id(behind_proxy(one_node)) == topic_id(one_node) != "A" * 22


def test_a_managed_service_refuses_settings(one_node):
    one_node.proxy.allowed_settings, client = MSK_SERVERLESS_SETTINGS, behind_proxy(one_node)
    refused = NewTopic("refused", 1, config={"segment.ms": "600000"})
    with pytest.raises(KafkaException, match=r"POLICY_VIOLATION.*segment\.ms"):
        client.admin.create_topics([refused])["refused"].result()
    topic = client.create_topic(config={"retention.ms": 1000})
    wait_for(lambda: topic in one_node.topics())
    assert "refused" not in one_node.topics()


def test_describe_configs_fails_or_is_absent(one_node):
    resource = ConfigResource("topic", one_node.create_topic())

    def describe():
        client = behind_proxy(one_node)
        return client.admin.describe_configs([resource])[resource].result()

    assert describe()["cleanup.policy"].value == "delete"
    one_node.proxy.describe_configs_error = UNKNOWN_SERVER_ERROR
    with pytest.raises(KafkaException, match="Failed by the proxy"):
        describe()
    one_node.proxy.hide(Api.DESCRIBE_CONFIGS)
    with pytest.raises(KafkaException, match="UNSUPPORTED_FEATURE"):
        describe()
