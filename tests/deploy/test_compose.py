"""The Compose files, held against schemas and each other."""

import subprocess
import sys

import pytest

from consumer.config.load import load_file
from tests.support.deploy_files import DEPLOY, ROOT, read_yaml

SERVICES = read_yaml("compose/compose.yaml")["services"]
OWN_TOPIC = read_yaml("compose/own-topic.yaml")["services"]


def bind_mounts(service):
    """{path in the container: path here}"""
    mounts = [volume.split(":") for volume in service.get("volumes", [])]
    return {to: DEPLOY / "compose" / source for source, to, *_ in mounts if source.startswith(".")}


@pytest.mark.parametrize(
    ("schema", "path"),
    [
        ("compose-spec", "deploy/compose/compose.yaml"),
        ("compose-spec", "deploy/compose/own-topic.yaml"),
    ],
)
def test_a_file_passes_its_schema(schema, path):
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}"]
    done = subprocess.run([*check, ROOT / path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_mounted_file_exists():
    services = [*SERVICES.values(), *OWN_TOPIC.values()]
    sources = [path for service in services for path in bind_mounts(service).values()]
    assert sources
    assert [path for path in sources if not path.exists()] == []


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_the_services_address_each_other_by_their_names_and_ports():
    prometheus = read_yaml("prometheus/prometheus.yml")
    jobs = prometheus["scrape_configs"] + prometheus["alerting"]["alertmanagers"]
    (source,) = read_yaml("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    addresses = [job["static_configs"][0]["targets"][0] for job in jobs]
    for address in [*addresses, source["url"].removeprefix("http://")]:
        name, port = address.split(":")
        assert SERVICES[name]["ports"][0].endswith(f":{port}")
    (provider,) = read_yaml("grafana/provisioning/dashboards/sketchwatch.yml")["providers"]
    assert (bind_mounts(SERVICES["grafana"])[provider["options"]["path"]] / "traffic.json").exists()


@pytest.mark.parametrize("services", [SERVICES, OWN_TOPIC], ids=["sample", "own topic"])
def test_the_mounted_configuration_loads_and_keeps_state_on_the_volume(services, monkeypatch):
    for name in services["sketchwatch"]["environment"]:
        monkeypatch.setenv(name, SERVICES["sketchwatch"]["environment"][name])
    config = load_file(bind_mounts(services["sketchwatch"])["/etc/sketchwatch/sketchwatch.yaml"])
    assert config.streams[0].topics == (SERVICES["traffic"]["entrypoint"][-1],)
    assert f"sketchwatch:{config.state.path.parent}" in SERVICES["sketchwatch"]["volumes"]


def test_the_variable_may_name_several_topics(monkeypatch):
    monkeypatch.setenv("KAFKA_BOOTSTRAP", "kafka:9092")
    monkeypatch.setenv("TOPIC", "orders, payments,^web\\.[a-z]{2,3}")
    [stream] = load_file(DEPLOY / "compose/record-keys.yaml").streams
    assert set(stream.topics) == {"orders", "payments", r"^web\.[a-z]{2,3}"}
    assert {sketch.labels for sketch in stream.sketches} == {("topic",)}
