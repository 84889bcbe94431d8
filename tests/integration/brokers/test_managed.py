"""Managed services forbid most topic settings, and some do not tell what the settings are."""

import pytest

from tests.support.brokers import replicas, single
from tests.support.rig.protocol import UNKNOWN_SERVER_ERROR, Api
from tests.support.rig.proxy import MSK_SERVERLESS_SETTINGS
from tests.support.service import transact
from tests.support.truth import Batches, wait_until_exact


def with_aborted_records(kafka):
    """They leave a hole in the offsets, as compaction would."""
    batches = Batches(kafka).send(500)
    transact(kafka, batches.topic, commit=False)
    return batches.send(500)


def test_replicas_work_with_the_settings_that_msk_serverless_allows(one_node, service):
    one_node.proxy.allowed_settings = MSK_SERVERLESS_SETTINGS
    batches = Batches(one_node).send(1000)
    wait_until_exact(batches, service(replicas(one_node, batches.topic), wait=False))


def test_replicas_work_without_describe_configs(one_node, service):
    one_node.proxy.hide(Api.DESCRIBE_CONFIGS)
    batches = with_aborted_records(one_node)
    wait_until_exact(batches, service(replicas(one_node, batches.topic), wait=False))


def test_a_failure_of_describe_configs_is_not_taken_for_compaction(one_node, service):
    one_node.proxy.describe_configs_error = UNKNOWN_SERVER_ERROR
    batches = with_aborted_records(one_node)
    wait_until_exact(batches, service(single(one_node, batches.topic), wait=False))


@pytest.mark.parametrize("deployed", [single, replicas])
def test_a_limit_on_new_connections_is_not_taken_for_a_wrong_password(one_node, service, deployed):
    one_node.proxy.logins_a_second = 3
    batches = Batches(one_node).send(1000)
    config = deployed(one_node, batches.topic)
    config["kafka"] |= {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    config["kafka"] |= {"sasl.username": "reader", "sasl.password": "example"}
    running = service(config, wait=False)
    wait_until_exact(batches, running)
    assert "Too many connects" in running.log
    assert "Check the sasl settings" not in running.log
    assert one_node.proxy.refused_logins < 100  # a client that tries without a pause has hundreds
