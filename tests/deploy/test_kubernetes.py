"""The manifests, rendered and held against schemas and each other. No cluster runs them."""

import functools
import os
import re
import subprocess

import kubernetes_validate
import pytest
import yaml

from consumer.config.load import load_text
from consumer.web.metrics import release
from tests.support.deploy_files import DEPLOY, ROOT, alerts
from tests.support.rig.programs import require

every_layout = pytest.mark.parametrize("layout", ["base", "overlays/pair", "overlays/replicas"])


@functools.cache
def rendered(folder):
    command = [require("kustomize"), "build", DEPLOY / "kubernetes" / folder]
    return list(yaml.safe_load_all(subprocess.check_output(command)))


def of_kind(layout, *kinds):
    return [resource for resource in rendered(layout) if resource["kind"] in kinds]


def workloads(layout):
    return of_kind(layout, "StatefulSet", "Deployment")


def selected(layout, selector):
    return [
        workload["metadata"]["name"]
        for workload in workloads(layout)
        if selector.items() <= workload["spec"]["template"]["metadata"]["labels"].items()
    ]


def configuration(layout, workload, monkeypatch, secrets):
    """What the workload's process would load, given its environment and mounts."""
    pod = workload["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    maps = {each["metadata"]["name"]: each["data"] for each in of_kind(layout, "ConfigMap")}
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: volumes.get(mount["name"]) for mount in container["volumeMounts"]}
    for name, value in maps[container["envFrom"][0]["configMapRef"]["name"]].items():
        monkeypatch.setenv(name, value)
    folder, _, file = container["args"][2].rpartition("/")
    text = maps[mounts[folder]["configMap"]["name"]][file]

    (endpoint,) = of_kind(layout, "ServiceMonitor")[0]["spec"]["endpoints"]
    token = endpoint["authorization"]["credentials"]
    (secrets / token["key"]).write_text("what-prometheus-sends")
    secret = {"secretName": token["name"]}
    (place,) = (path for path, volume in mounts.items() if (volume or {}).get("secret") == secret)
    return load_text(text.replace(place, str(secrets)))


@every_layout
@pytest.mark.parametrize("version", ["1.30", "1.33"])
def test_built_in_resources_pass_the_strict_schema(layout, version):
    operators = of_kind(layout, "ServiceMonitor", "PrometheusRule")
    assert len(operators) == 2
    for resource in rendered(layout):
        if resource not in operators:
            kubernetes_validate.validate(resource, version, strict=True)


@every_layout
def test_each_pod_is_confined_and_can_load_its_configuration(layout, monkeypatch, tmp_path):
    for workload in workloads(layout):
        pod = workload["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["image"] == f"sketchwatch:{release()}"

        config = configuration(layout, workload, monkeypatch, tmp_path)
        assert config.http.bearer_token == "what-prometheus-sends"
        assert config.http.host == "0.0.0.0"
        assert container["ports"] == [{"name": "http", "containerPort": config.http.port}]
        if workload["kind"] == "Deployment":
            assert config.state.topic
        else:
            (claim,) = workload["spec"]["volumeClaimTemplates"]
            mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
            assert config.state.path.is_relative_to(mounts[claim["metadata"]["name"]])


@every_layout
def test_prometheus_finds_each_workload_through_one_service(layout):
    wanted = of_kind(layout, "ServiceMonitor")[0]["spec"]["selector"]["matchLabels"].items()
    scraped = [
        name
        for service in of_kind(layout, "Service")
        if wanted <= service["metadata"]["labels"].items()
        for name in selected(layout, service["spec"]["selector"])
    ]
    assert sorted(scraped) == sorted(workload["metadata"]["name"] for workload in workloads(layout))
    (rule,) = of_kind(layout, "PrometheusRule")
    rules = [each for group in rule["spec"]["groups"] for each in group["rules"]]
    assert sum("alert" in each for each in rules) == len(alerts())


@pytest.mark.parametrize(
    ("layout", "serving"),
    [("overlays/pair", "sketchwatch"), ("overlays/replicas", "sketchwatch-serve")],
)
def test_two_copies_answer_and_a_drain_leaves_one(layout, serving):
    (service,) = (s for s in of_kind(layout, "Service") if s["metadata"]["name"] == "sketchwatch")
    (budget,) = of_kind(layout, "PodDisruptionBudget")
    assert selected(layout, service["spec"]["selector"]) == [serving]
    assert selected(layout, budget["spec"]["selector"]["matchLabels"]) == [serving]
    assert {w["metadata"]["name"]: w["spec"]["replicas"] for w in workloads(layout)}[serving] == 2


@every_layout
def test_the_manuals_kustomization_works_over_each_layout(layout, monkeypatch, tmp_path):
    manual = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```yaml\n(resources:.*?)```", manual, re.DOTALL)
    source = os.path.relpath(DEPLOY / "kubernetes" / layout, tmp_path)
    (tmp_path / "kustomization.yaml").write_text(
        example.replace("../deploy/kubernetes/base", source)
    )
    for workload in workloads(tmp_path):
        config = configuration(tmp_path, workload, monkeypatch, tmp_path)
        assert config.streams[0].topics == ("payments",)
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        assert container["image"].startswith("registry.example.com/")
