"""The three layouts, from the chart and from Kustomize, held against schemas and each other."""

import copy
import functools
import tempfile
from pathlib import Path

import kubernetes_validate
import pytest

from consumer.config.load import load_file
from deploy.generate import version
from tests.support.deploy_files import rules
from tests.support.manifests import (
    LAYOUTS,
    MINIMAL,
    PROMETHEUS_STACK,
    Pod,
    container_of,
    manuals_kustomization,
    name_of,
    render,
)

every_layout = pytest.mark.parametrize("layout", LAYOUTS)
both_tools = pytest.mark.parametrize("tool", ["helm", "kustomize"])


@functools.cache
def rendered(tool, layout):
    if tool == "helm":
        image = {"repository": "registry.example.com/sketchwatch"}
        return render("-f", PROMETHEUS_STACK, layout=layout, config=MINIMAL, image=image)
    with tempfile.TemporaryDirectory() as folder:
        return manuals_kustomization(layout, Path(folder))


@both_tools
@every_layout
def test_built_in_resources_pass_the_strict_schema_of_an_older_kubernetes(tool, layout):
    for resource in rendered(tool, layout):
        if resource["kind"] not in ("ServiceMonitor", "PrometheusRule"):
            kubernetes_validate.validate(resource, "1.30", strict=True)


@both_tools
@every_layout
def test_each_pod_is_confined_and_can_load_its_file(tool, layout, monkeypatch, tmp_path):
    manifests = rendered(tool, layout)
    for workload in manifests.workloads:
        container = container_of(workload)
        assert workload["spec"]["template"]["spec"]["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["image"] == f"registry.example.com/sketchwatch:{version()}"

        pod = Pod(manifests, workload, tmp_path)
        for name, value in pod.env.items():
            monkeypatch.setenv(name, value)
        config = load_file(Path(pod.file))
        assert config.streams[0].topics == (("orders",) if tool == "helm" else ("payments",))
        assert config.http.bearer_token == manifests.scrape_token()
        if workload["kind"] == "Deployment":
            assert config.state.topic
        else:
            (claim,) = workload["spec"]["volumeClaimTemplates"]
            mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
            assert config.state.path.is_relative_to(f"{tmp_path}{mounts[name_of(claim)]}")


@both_tools
@every_layout
def test_prometheus_finds_each_workload_through_one_service(tool, layout):
    manifests = rendered(tool, layout)
    wanted = manifests.one("ServiceMonitor")["spec"]["selector"]["matchLabels"].items()
    scraped = [
        name
        for service in manifests.of_kind("Service")
        if wanted <= service["metadata"]["labels"].items()
        for name in manifests.selected(service["spec"]["selector"])
    ]
    assert sorted(scraped) == sorted(map(name_of, manifests.workloads))


@both_tools
def test_the_prometheus_rule_has_the_rules_of_the_rule_files(tool):
    def on_one_line(rules):
        return [rule | {"expr": rule["expr"].split()} for rule in rules]

    groups = rendered(tool, "single").one("PrometheusRule")["spec"]["groups"]
    assert on_one_line(rule for group in groups for rule in group["rules"]) == on_one_line(rules())


@both_tools
@pytest.mark.parametrize(
    ("layout", "serving"), [("pair", "sketchwatch"), ("replicas", "sketchwatch-serve")]
)
def test_two_instances_answer_and_a_drain_leaves_one(tool, layout, serving):
    manifests = rendered(tool, layout)
    service, budget = manifests.one("Service", "sketchwatch"), manifests.one("PodDisruptionBudget")
    assert manifests.selected(service["spec"]["selector"]) == [serving]
    assert manifests.selected(budget["spec"]["selector"]["matchLabels"]) == [serving]
    assert {name_of(each): each["spec"]["replicas"] for each in manifests.workloads}[serving] == 2


def common_ground(resource):
    """Returns a resource's spec without what the tools rightly do in their own ways.

    Those are labels, and how the file, its variables and the token reach the process.
    """
    spec = copy.deepcopy(resource["spec"])
    spec.pop("selector", None)
    if resource["kind"] == "ServiceMonitor":
        del spec["endpoints"][0]["authorization"]["credentials"]["name"]
    if "template" not in spec:
        return spec
    pod = spec["template"] = spec["template"]["spec"]
    (term,) = pod["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    del term["podAffinityTerm"]["labelSelector"], pod["volumes"]
    for claim in spec.get("volumeClaimTemplates", []):
        claim["metadata"].pop("labels", None)
    (container,) = pod["containers"]
    for name in ("args", "env", "envFrom", "imagePullPolicy"):
        container.pop(name, None)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        container[probe]["httpGet"].setdefault("scheme", "HTTP")
    mounts = container["volumeMounts"]
    container["volumeMounts"] = {mount["mountPath"]: mount.get("readOnly") for mount in mounts}
    return spec


@every_layout
def test_kustomize_and_the_chart_make_the_same_layout(layout):
    def specs(tool):
        kinds = ("StatefulSet", "Deployment", "Service", "PodDisruptionBudget", "ServiceMonitor")
        resources = rendered(tool, layout).of_kind(*kinds)
        return {(each["kind"], name_of(each)): common_ground(each) for each in resources}

    assert specs("kustomize") == specs("helm")
