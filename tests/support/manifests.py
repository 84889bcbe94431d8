"""Renders the chart and the Kustomize layouts, and runs their pods as local processes."""

import base64
import functools
import json
import os
import re
import subprocess
import sys

import yaml

from tests.support.deploy_files import DEPLOY, ROOT
from tests.support.rig.programs import require
from tests.support.rig.service import Service

CHART = DEPLOY / "helm/sketchwatch"
STRIMZI = DEPLOY / "helm/examples/strimzi.yaml"
PROMETHEUS_STACK = DEPLOY / "helm/examples/kube-prometheus-stack.yaml"
KUSTOMIZE_FOLDERS = {"single": "base", "pair": "overlays/pair", "replicas": "overlays/replicas"}
LAYOUTS = list(KUSTOMIZE_FOLDERS)
MINIMAL = {"kafka": {"bootstrap.servers": "kafka:9092"}, "streams": {"s": {"topics": ["orders"]}}}


class HelmError(Exception):
    """Helm failed. The message is what it printed."""


class Manifests(list):
    """A list of Kubernetes resources."""

    @classmethod
    def parse(cls, text):
        return cls(filter(None, yaml.load_all(text, yaml.CSafeLoader)))

    def of_kind(self, *kinds):
        return [resource for resource in self if resource["kind"] in kinds]

    def one(self, kind, name=None):
        (found,) = (each for each in self.of_kind(kind) if name in (None, name_of(each)))
        return found

    @property
    def workloads(self):
        return self.of_kind("StatefulSet", "Deployment")

    def selected(self, selector):
        """Returns the names of the workloads whose pods have these labels."""
        return [
            name_of(workload)
            for workload in self.workloads
            if selector.items() <= workload["spec"]["template"]["metadata"]["labels"].items()
        ]

    def files(self, volume):
        """Returns the texts in a pod's volume by their names."""
        if "configMap" in volume:
            return self.one("ConfigMap", volume["configMap"]["name"])["data"]
        if "secret" in volume:
            data = self.one("Secret", volume["secret"]["secretName"])["data"]
            return {name: base64.b64decode(value).decode() for name, value in data.items()}
        return {}

    def scrape_token(self):
        """Returns the token that the ServiceMonitor has Prometheus send."""
        (endpoint,) = self.one("ServiceMonitor")["spec"]["endpoints"]
        reference = endpoint["authorization"]["credentials"]
        return self.files({"secret": {"secretName": reference["name"]}})[reference["key"]]


def name_of(resource):
    return resource["metadata"]["name"]


def container_of(workload):
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    return container


def secret(name, files):
    data = {key: base64.b64encode(text.encode()).decode() for key, text in files.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}


def helm(*arguments, values=None):
    """Returns what Helm prints. `values` win over the files that the arguments name."""
    command = [require("helm"), *arguments, *(["-f", "-"] if values else [])]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if done.returncode:
        raise HelmError(done.stderr)
    return done.stdout


def render(*arguments, release="sketchwatch", chart=CHART, **values):
    """Returns the chart's resources for these values."""
    return Manifests.parse(helm("template", release, chart, *arguments, values=values))


def kustomize(folder):
    return Manifests.parse(subprocess.check_output([require("kustomize"), "build", folder]))


def manuals_kustomization(layout, folder, **replacements):
    """Returns the resources of the manual's kustomization over a layout, and its token's Secret.

    `replacements` give the variables of the example other values.
    """
    manual = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```yaml\n(resources:.*?)```", manual, re.DOTALL)
    source = os.path.relpath(DEPLOY / "kubernetes" / KUSTOMIZE_FOLDERS[layout], folder)
    example = example.replace("../deploy/kubernetes/base", source)
    for name, value in replacements.items():
        example = re.sub(f"{name}=.*", f"{name}={value}", example)
    (folder / "kustomization.yaml").write_text(example)
    return Manifests([*kustomize(folder), secret("sketchwatch", {"token": "a-token-of-our-own"})])


class Pod(Service):
    """A workload's container as a process, with the folder `root` in place of its file system.

    Its arguments, variables and files are the rendered ones, but for the paths of its mounts and
    the address that it listens on. A later pod with the same `root` finds the same volume.
    """

    def __init__(self, manifests, workload, root):
        super().__init__(None, root)
        self.container = container_of(workload)
        volumes = {each["name"]: each for each in workload["spec"]["template"]["spec"]["volumes"]}
        for mount in self.container["volumeMounts"]:
            folder = self.folder / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in manifests.files(volumes.get(mount["name"], {})).items():
                (folder / name).write_text(self._local(text), encoding="utf-8")
        for source in self.container.get("envFrom", []):
            self.env |= manifests.one("ConfigMap", source["configMapRef"]["name"])["data"]
        self.env |= {each["name"]: each["value"] for each in self.container.get("env", [])}
        self.ready_path = self.container["readinessProbe"]["httpGet"]["path"]

    @functools.cached_property
    def _mounts(self):
        paths = [mount["mountPath"] for mount in self.container["volumeMounts"]]
        return re.compile(rf"(?<![\w/])(?:{'|'.join(paths)})")

    def _local(self, text):
        (port,) = self.container["ports"]
        text = text.replace(f"0.0.0.0:{port['containerPort']}", self.address)
        return self._mounts.sub(lambda path: f"{self.folder}{path[0]}", text)

    def command(self):
        return [sys.executable, "-m", "consumer", *map(self._local, self.container["args"])]

    @property
    def file(self):
        """The path of the file that the arguments name."""
        command = self.command()
        return command[command.index("-c") + 1]


def start_pods(manifests, folder, supervise):
    """Starts one pod of each workload, and returns them all, the one that serves first."""
    workloads = sorted(manifests.workloads, key=lambda each: name_of(each).endswith("-ingest"))
    pods = [supervise(Pod(manifests, each, folder / name_of(each))) for each in workloads]
    for pod in pods:
        pod.start(wait=False)
    for pod in pods:
        pod.wait_until_ready()
        pod.headers = {"Authorization": f"Bearer {manifests.scrape_token()}"}
    return pods
