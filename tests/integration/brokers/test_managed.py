"""Managed services forbid most topic settings, and some do not tell what the settings are."""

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
