"""Runs the chart's Strimzi example on a broker that permits only what its KafkaUser asks for."""

import re
import uuid

import pytest

from tests.integration.security.broker import PASSWORD, USER
from tests.support.manifests import STRIMZI, render, secret, start_pods
from tests.support.rig.waiting import wait_until_equal
from tests.support.service import records, wait_for_gauge


def grant(broker, user):
    """Gives a KafkaUser its permissions, as Strimzi's User Operator would."""

    def constant(name):
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).upper()

    for acl in user["spec"]["authorization"]["acls"]:
        resource = acl["resource"]
        pattern = {"literal": "LITERAL", "prefix": "PREFIXED"}[resource["patternType"]]
        for operation in acl["operations"]:
            broker.allow(constant(operation), resource["name"], constant(resource["type"]), pattern)


@pytest.mark.parametrize("layout", ["single", "replicas"])
def test_the_kafka_user_may_do_all_that_the_pods_need(layout, secure, tmp_path, supervise):
    topic, namespace = secure.create_topic(), f"n{uuid.uuid4().hex[:8]}"
    secure.produce(topic, records(3))
    manifests = render(
        *("-f", STRIMZI, "-n", namespace),
        layout=layout,
        strimzi={"user": USER},
        serviceMonitor={"enabled": True},
        config={
            "kafka": {"bootstrap.servers": secure.addresses["SECURE"]},
            "state": {"interval": "300ms"},
            "streams": {"orders": {"topics": [topic]}},
        },
    )
    grant(secure, manifests.one("KafkaUser"))
    manifests += [
        secret(USER, {"password": PASSWORD}),
        secret("my-cluster-cluster-ca-cert", {"ca.crt": secure.certificate.read_text()}),
    ]

    pods = start_pods(manifests, tmp_path, supervise)
    wait_for_gauge(pods[0], "frequency", 3, window="1h")
    group = f"sketchwatch.{namespace}" + (".standalone" if layout == "single" else "")
    wait_until_equal(lambda: secure.committed(group, topic, 1), [3])
