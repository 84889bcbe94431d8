"""Installs and upgrades each layout on a real API server, and runs its pods against real Kafka."""

import functools

import pytest
import yaml

from tests.support.manifests import (
    CHART,
    LAYOUTS,
    MINIMAL,
    PROMETHEUS_STACK,
    STRIMZI,
    Manifests,
    helm,
    manuals_kustomization,
    name_of,
    start_pods,
)
from tests.support.rig.kubernetes import ApiServer, Etcd
from tests.support.service import gauge, records, wait_for_gauge

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    with Etcd(folder) as etcd, ApiServer(folder, etcd) as server:
        server.define("monitoring.coreos.com/v1", "ServiceMonitor")
        server.define("monitoring.coreos.com/v1", "PrometheusRule")
        server.define("kafka.strimzi.io/v1beta2", "KafkaUser")
        yield server


class Release:
    """A release of the chart, in a namespace of its own."""

    def __init__(self, api):
        self.api, self.namespace = api, api.create_namespace()
        self.helm = functools.partial(helm, "--kubeconfig", api.kubeconfig, "-n", self.namespace)

    def deploy(self, *arguments, **values):
        """Installs or upgrades the release, and returns its resources as the server holds them."""
        command = ["upgrade", "--install", "web", CHART, "-f", PROMETHEUS_STACK, "-o", "yaml"]
        release = yaml.load(self.helm(*command, *arguments, values=values), yaml.CSafeLoader)
        return Manifests(map(self.api.get, Manifests.parse(release["manifest"])))


def templates(manifests):
    """Returns the pod templates. Kubernetes replaces a workload's pods when its own changes."""
    return {name_of(each): each["spec"]["template"] for each in manifests.workloads}


def assert_every_pod_is_replaced(before, after):
    old, new = templates(before), templates(after)
    assert old.keys() == new.keys()
    assert [name for name in old if old[name] == new[name]] == []


def assert_pods_are_admitted(api, manifests):
    """Creates a pod of each workload as its controller would, under the `restricted` standard."""
    for workload in manifests.workloads:
        spec = workload["spec"]["template"]["spec"]
        claims = [
            {"name": name_of(claim), "persistentVolumeClaim": {"claimName": name_of(claim)}}
            for claim in workload["spec"].get("volumeClaimTemplates", [])
        ]
        metadata = {key: workload["metadata"][key] for key in ("name", "namespace")}
        spec = spec | {"volumes": spec["volumes"] + claims}
        api.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def file_for(kafka, topic, sketch):
    return {
        "kafka": {"bootstrap.servers": kafka.bootstrap},
        "state": {"interval": "300ms"},
        "streams": {"s": {"topics": topic, "sketches": {sketch: {"type": "frequency"}}}},
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_release_counts_and_keeps_its_counts_and_token_over_an_upgrade(
    layout, api, kafka, tmp_path, supervise
):
    release, topic = Release(api), kafka.create_topic()
    kafka.produce(topic, records(3))
    installed = release.deploy(layout=layout, config=file_for(kafka, topic, "old"))
    assert_pods_are_admitted(api, installed)
    if layout == "replicas":
        kafka.created_topics.add(f"web-sketchwatch.{release.namespace}.state")
    pods = start_pods(installed, tmp_path, supervise)
    wait_for_gauge(pods[0], "frequency", 3, sketch="old")
    for pod in pods:
        assert pod.get("/metrics", {"Authorization": ""}).status == 401
        for probe in ("startupProbe", "livenessProbe"):
            path = pod.container[probe]["httpGet"]["path"]
            assert pod.get(path, {"Authorization": ""}).status == 200
        assert pod.stop() == 0

    kafka.delete_records(topic, before=3)  # From here on, only the state has them.
    upgraded = release.deploy(layout=layout, config=file_for(kafka, topic, "new"))
    assert_every_pod_is_replaced(installed, upgraded)
    assert upgraded.scrape_token() == installed.scrape_token()
    serving, *_ = start_pods(upgraded, tmp_path, supervise)
    assert gauge(serving, "frequency", sketch="new") == 3


def test_pods_are_replaced_only_when_what_they_read_changes(api):
    release = Release(api)
    installed = release.deploy(config=MINIMAL)
    assert templates(release.deploy(config=MINIMAL, layout="pair")) == templates(installed)
    assert_every_pod_is_replaced(installed, release.deploy(config=MINIMAL, files={"a.avsc": "{}"}))


def test_a_strimzi_release_can_change_its_layout_and_roll_back(api):
    release = Release(api)
    single = release.deploy("-f", STRIMZI)
    replicas = release.deploy("-f", STRIMZI, layout="replicas")
    assert replicas.one("KafkaUser")["apiVersion"] == "kafka.strimzi.io/v1beta2"
    service = replicas.one("Service", "web-sketchwatch")
    assert replicas.selected(service["spec"]["selector"]) == ["web-sketchwatch-serve"]
    release.helm("rollback", "web")
    assert templates(Manifests(map(api.get, single))) == templates(single)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kustomize_layout_applies_and_a_new_setting_replaces_its_pods(layout, api, tmp_path):
    namespace = api.create_namespace()

    def apply(topic):
        resources = manuals_kustomization(layout, tmp_path, TOPIC=topic)
        for resource in resources:
            resource["metadata"]["namespace"] = namespace
        return Manifests(map(api.apply, resources))

    installed = apply("orders")
    assert_pods_are_admitted(api, installed)
    assert_every_pod_is_replaced(installed, apply("payments"))


@pytest.mark.parametrize("layout", ["single", "replicas"])  # A pair has the pod of `single`.
def test_the_pods_of_a_kustomize_layout_count(layout, kafka, tmp_path, supervise):
    topic = kafka.create_topic()
    kafka.produce(topic, records(3))
    manifests = manuals_kustomization(
        layout, tmp_path, KAFKA_BOOTSTRAP=kafka.bootstrap, TOPIC=topic
    )
    if layout == "replicas":
        kafka.created_topics.add("sketchwatch-state")
    serving, *_ = start_pods(manifests, tmp_path, supervise)
    wait_for_gauge(serving, "frequency", 3, window="1h")
