"""A Kubernetes API server with its etcd, on loopback. It has no nodes, so it runs no pods."""

import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request

from tests.support.rig.process import HttpProcess, Process
from tests.support.rig.programs import require
from tests.support.rig.waiting import free_port, wait_for


class Etcd(HttpProcess):
    ready_path = "/health"

    def __init__(self, folder):
        super().__init__(folder, "etcd")

    def command(self):
        peer = f"http://127.0.0.1:{free_port()}"
        return [
            require("etcd"),
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]


class ApiServer(Process):
    """Clients such as Helm reach it with the file `kubeconfig`."""

    def __init__(self, folder, etcd):
        super().__init__(folder, "kube-apiserver")
        self.etcd, self.port, self.token = etcd, free_port(), secrets.token_hex()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = self.folder / "apiserver.crt"  # The server makes it as it starts.
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        make_key = [require("openssl"), "genrsa", "-out", self.folder / "accounts.key", "2048"]
        subprocess.run(make_key, check=True, capture_output=True)
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig = self.folder / "kubeconfig"
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(settings))

    def command(self):
        return [
            require("kube-apiserver"),
            f"--etcd-servers={self.etcd.url}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # It would refuse a loopback address.
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--service-account-issuer={self.url}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--disable-admission-plugins=ServiceAccount",  # No controller makes the accounts.
        ]

    def is_ready(self):
        return self.request("GET", "/readyz") == b"ok"

    def request(self, method, path, body=None):
        """Returns the answer's bytes. A refusal fails the test with the server's reason."""
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/apply-patch+yaml",
        }
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(
                context=ssl.create_default_context(cafile=self.certificate)
            ),
        )
        try:
            with opener.open(request, timeout=60) as response:
                return response.read()
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{method} {path}: {refusal.read().decode()}") from None

    def apply(self, resource):
        """Stores a resource as `kubectl apply --server-side` would, and returns what is stored."""
        options = "?fieldManager=test&fieldValidation=Strict"
        return json.loads(self.request("PATCH", _path(resource) + options, resource))

    def get(self, resource):
        """Returns the stored resource that has the kind, namespace and name of this one."""
        return json.loads(self.request("GET", _path(resource)))

    def create_namespace(self):
        """Returns a new namespace that admits only pods of the `restricted` security standard."""
        name = f"test-{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return name

    def define(self, api_version, kind):
        """Adds an operator's kind of resource, with a schema that takes any fields."""
        group, version = api_version.split("/")
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{_plural(kind)}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": _plural(kind)},
                "versions": [{"name": version, **served}],
            },
        }
        self.apply(definition)
        wait_for(lambda: self.request("GET", f"/apis/{api_version}/{_plural(kind)}"), what=kind)


def _plural(kind):
    return f"{kind.lower()}s"


def _path(resource):
    version, metadata = resource["apiVersion"], resource["metadata"]
    api = f"/apis/{version}" if "/" in version else f"/api/{version}"
    namespace = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return f"{api}{namespace}/{_plural(resource['kind'])}/{metadata['name']}"
