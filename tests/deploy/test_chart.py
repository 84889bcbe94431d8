"""What the chart makes of its values."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from consumer.config.load import load_file, load_text
from tests.support.deploy_files import ROOT, alerts, dashboards
from tests.support.manifests import (
    CHART,
    MINIMAL,
    PROMETHEUS_STACK,
    STRIMZI,
    HelmError,
    Pod,
    container_of,
    helm,
    name_of,
    render,
    secret,
)

MINIMAL_TEXT = yaml.safe_dump(MINIMAL)


def file_of(manifests):
    return manifests.one("ConfigMap", "sketchwatch-config")["data"]["sketchwatch.yaml"]


def with_sketch(**sketch):
    sketches = {"k": {"type": "frequency", **sketch}}
    return MINIMAL | {"streams": {"s": {"topics": "t", "sketches": sketches}}}


def test_the_chart_has_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version), "run `make dashboards`"


def test_the_packaged_chart_passes_lint_and_holds_the_rules_and_dashboards(tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    (package,) = tmp_path.iterdir()
    examples = ["-f", STRIMZI, "-f", PROMETHEUS_STACK]
    helm("lint", "--strict", package, *examples)
    manifests = render(*examples, chart=package)

    groups = manifests.one("PrometheusRule")["spec"]["groups"]
    assert [rule for group in groups for rule in group["rules"] if "alert" in rule] == alerts()
    shown = [
        json.loads(text)
        for each in manifests.of_kind("ConfigMap")
        if each["metadata"]["labels"].get("grafana_dashboard") == "1"
        for text in each["data"].values()
    ]
    assert {each["uid"]: each for each in shown} == {each["uid"]: each for each in dashboards()}


def test_by_default_the_chart_needs_no_operator():
    kinds = sorted(resource["kind"] for resource in render(config=MINIMAL))
    assert kinds == ["ConfigMap", "Secret", "Service", "StatefulSet"]


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff---\r\n", "\r\n")])
def test_a_file_given_as_text_keeps_every_character(start, newline, tmp_path):
    text = start + newline.join(
        [
            "kafka: {bootstrap.servers: 'kafka:9092'}  # {{ .Release.Name }}",
            "streams:",
            "  s:",
            "    topics: t",
            "    sketches: {k: {type: frequency, watch: [NO, 010, 1.10, 12345678901234567891]}}",
        ]
    )
    (tmp_path / "web.yaml").write_bytes(text.encode())
    made = file_of(render("--set-file", f"config={tmp_path}/web.yaml", token={"enabled": False}))
    assert made.startswith(text)
    assert load_text(made).streams == load_text(text).streams
    assert str(load_text(made).state.path) == "/var/lib/sketchwatch/state"


def test_the_examples_mean_the_same_as_yaml_in_the_values():
    for example in ("full", "api-logs", "access-logs", "credential-stuffing"):
        text = (ROOT / f"config/{example}.yaml").read_text()
        values = {"config": yaml.safe_load(text) | {"state": {}}, "token": {"enabled": False}}
        made = yaml.safe_load(file_of(render(**values)))
        assert made["streams"] == yaml.safe_load(text)["streams"]


def test_files_secrets_and_variables_reach_the_pod(tmp_path):
    manifests = render(
        config=MINIMAL,
        files={"order.avsc": '"string"'},
        secrets={"kafka": "kafka-login"},
        env=[{"name": "REGION", "value": "eu"}],
        token={"existingSecret": "ours"},
    )
    assert manifests.of_kind("Secret") == []
    manifests += [secret("kafka-login", {"password": "p"}), secret("ours", {"token": "t"})]
    pod = Pod(manifests, manifests.one("StatefulSet"), tmp_path)
    assert (tmp_path / "etc/sketchwatch/order.avsc").read_text() == '"string"'
    assert (tmp_path / "run/secrets/kafka/password").read_text() == "p"
    assert (tmp_path / "run/secrets/sketchwatch/token").read_text() == "t"
    assert pod.env["REGION"] == "eu"


def test_the_manuals_values_give_a_file_that_loads(tmp_path):
    manual = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```yaml\n(layout:.*?)```", manual, re.DOTALL)
    manifests = render(**yaml.safe_load(example))
    manifests.append(secret("kafka-login", {"password": "p"}))
    config = load_file(Path(Pod(manifests, manifests.workloads[0], tmp_path).file))
    assert (config.kafka["sasl.password"], config.state.topic) == ("p", "sketchwatch.default.state")


def test_with_tls_the_probes_and_prometheus_use_https():
    tls = {"certificate": "/run/secrets/tls/tls.crt", "key": "/run/secrets/tls/tls.key"}
    monitor = {"enabled": True, "tlsConfig": {"serverName": "sketchwatch"}}
    manifests = render(config=MINIMAL | {"http": {"tls": tls}}, serviceMonitor=monitor)
    container = container_of(manifests.one("StatefulSet"))
    probes = [value for name, value in container.items() if name.endswith("Probe")]
    assert [probe["httpGet"]["scheme"] for probe in probes] == ["HTTPS"] * 3
    (endpoint,) = manifests.one("ServiceMonitor")["spec"]["endpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]) == ("https", monitor["tlsConfig"])


def test_each_role_may_have_its_own_size():
    ingest = {"replicas": 12, "resources": {"limits": {"memory": "4Gi"}}}
    sizes = {
        name_of(each): (each["spec"]["replicas"], container_of(each)["resources"]["limits"])
        for each in render(config=MINIMAL, layout="replicas", ingest=ingest).workloads
    }
    assert sizes == {
        "sketchwatch-ingest": (12, {"memory": "4Gi"}),
        "sketchwatch-serve": (2, {"memory": "1Gi"}),
    }


def test_releases_share_no_pods_group_or_state_topic():
    places = [("web", "a"), ("web", "b"), ("pay", "a")]
    releases = [render("-n", ns, release=r, config=MINIMAL, layout="replicas") for r, ns in places]
    groups = {container_of(each.workloads[0])["env"][0]["value"] for each in releases}
    files = [each.one("ConfigMap")["data"]["sketchwatch.yaml"] for each in releases]
    assert len(groups) == len({yaml.safe_load(file)["state"]["topic"] for file in files}) == 3
    web, _, pay = releases
    for service in web.of_kind("Service"):
        assert "sketchwatch" in name_of(service)  # The rules find the scrape job by that.
        assert pay.selected(service["spec"]["selector"]) == []


def test_alerts_can_be_left_out_and_linked_to_a_runbook():
    first, *others = alerts()
    settings = {"enabled": True, "disabled": [first["alert"]], "docsUrl": "https://example.com/d/"}
    groups = render(config=MINIMAL, prometheusRule=settings).one("PrometheusRule")["spec"]["groups"]
    kept = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    assert {rule["alert"] for rule in kept} == {rule["alert"] for rule in others} - {first["alert"]}
    for rule in kept:
        assert rule["annotations"]["runbook_url"].startswith("https://example.com/d/runbook.md#")


def permissions(**values):
    user = render(**values).one("KafkaUser")
    return {
        tuple(acl["resource"][key] for key in ("type", "patternType", "name")): acl["operations"]
        for acl in user["spec"]["authorization"]["acls"]
    }


def test_an_instances_kafka_user_may_only_read():
    streams = {"a": {"topics": "x, y,^web\\.[a-z]{2,3}"}, "b": {"topics": ["y", "z"]}}
    strimzi = {"cluster": "c", "topicPrefixes": ["web."]}
    assert permissions(config=MINIMAL | {"streams": streams}, strimzi=strimzi) == {
        **{("topic", "literal", name): ["Read", "DescribeConfigs"] for name in "xyz"},
        ("topic", "prefix", "web."): ["Read", "DescribeConfigs"],
        ("group", "literal", "sketchwatch.default.standalone"): ["Read"],
    }


def test_the_kafka_user_of_replicas_may_write_only_the_state_that_the_file_names():
    config = MINIMAL | {
        "kafka": {"bootstrap.servers": "kafka:9092", "group.id": "g"},
        "state": {"topic": "st", "transactional_id_prefix": "tx"},
    }
    assert permissions(config=config, layout="replicas", strimzi={"cluster": "c"}) == {
        ("topic", "literal", "orders"): ["Read", "DescribeConfigs"],
        ("topic", "literal", "st"): ["Read", "DescribeConfigs", "Write", "Create"],
        ("group", "literal", "g"): ["Read"],
        ("transactionalId", "prefix", "tx-"): ["Write"],
    }


REFUSALS = {
    "--set-file config=": {"config": None},
    "not a YAML file": {"config": "kafka: [a"},
    "no `streams`": {"config": "kafka: {}"},
    "cannot append": {"config": json.dumps(MINIMAL)},
    "layout": {"layout": "cluster"},
    "replicaCount": {"replicaCount": 2},
    "Set layout=replicas": {"config": MINIMAL | {"state": {"topic": "t"}}},
    "set state.topic": {"config": MINIMAL_TEXT + "state: {interval: 9s}", "layout": "replicas"},
    "must lie on the volume": {"config": MINIMAL | {"state": {"path": "./state"}}},
    "give it `bearer_token": {"config": MINIMAL_TEXT + "http: {listen: ':9797'}"},
    "sasl.password in clear text": {"config": MINIMAL | {"kafka": {"sasl.password": "hunter2"}}},
    "secret in clear text": {"config": MINIMAL_TEXT + "secret: hunter2"},
    "watch": {"config": with_sketch(watch=["DE", False])},
    "country": {"config": with_sketch(where={"value.country": {"in": ["DE", False]}})},
    "account": {"config": with_sketch(where={"value.account": 12345678901234567891})},
    "no alert with Typo": {"prometheusRule": {"enabled": True, "disabled": ["Typo"]}},
    "Set strimzi.topicPrefixes": {
        "config": MINIMAL | {"streams": {"s": {"topics": "^web"}}},
        "strimzi": {"cluster": "c"},
    },
    "under `kafka`": {"env": [{"name": "SKETCHWATCH_PROPERTY", "value": "client.rack=a"}]},
    "Shorten": {"release": "a" * 45},
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_values_that_cannot_work_are_refused_with_the_cause(cause):
    with pytest.raises(HelmError) as refusal:
        render(**{"config": MINIMAL} | REFUSALS[cause])
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
