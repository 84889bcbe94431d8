"""Configurations that reach a cluster through its proxy."""

from tests.support.replicas import replica_config
from tests.support.service import config_for


def single(kafka, topic, **stream):
    return _through_proxy(kafka, config_for(kafka, topic, **stream))


def replicas(kafka, topic, protocol="cooperative", state_topic=None, **stream):
    return _through_proxy(kafka, replica_config(kafka, topic, protocol, state_topic, **stream))


def _through_proxy(kafka, config):
    config["kafka"] |= {"bootstrap.servers": kafka.proxy.bootstrap, "reconnect.backoff.max.ms": 500}
    return config
