"""Writes the committed files that are made from others: `make dashboards`."""

import re
import tomllib
from pathlib import Path

import yaml
from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.cluster import cluster
from deploy.grafana.health import health
from deploy.grafana.traffic import traffic

DEPLOY = Path(__file__).parent
_NAME_THE_VERSION = (
    DEPLOY / "helm/sketchwatch/Chart.yaml",
    DEPLOY / "kubernetes/components/pod/pod.yaml",
    DEPLOY.parent / "docs/deployment.md",
)


def generated_files() -> dict[Path, str]:
    """Returns the text that each file should have. The chart links to the rules and dashboards."""
    return {
        **{path: _with_version(path) for path in _NAME_THE_VERSION},
        DEPLOY / "grafana/dashboards/traffic.json": _json(traffic()),
        DEPLOY / "grafana/dashboards/cluster.json": _json(cluster()),
        DEPLOY / "grafana/dashboards/health.json": _json(health()),
        DEPLOY / "kubernetes/components/monitoring/prometheus-rule.yaml": _prometheus_rule(),
    }


def version() -> str:
    """Returns the version in pyproject.toml."""
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text(encoding="utf-8"))
    return str(project["project"]["version"])


def _with_version(path: Path) -> str:
    """Returns a file's text with the project's version as the chart's and as the image's tag."""
    pattern = r"(?m)(^version: |^appVersion: |sketchwatch:)\d+\.\d+\.[\w.-]+"
    return re.sub(pattern, rf"\g<1>{version()}", path.read_text(encoding="utf-8"))


def _json(dashboard: Dashboard) -> str:
    built = dashboard.build()
    for number, panel in enumerate(built.panels or [], start=1):
        panel.id_val = number
    return JSONEncoder(sort_keys=True, indent=2).encode(built) + "\n"


def _prometheus_rule() -> str:
    files = sorted(DEPLOY.glob("prometheus/*.rules.yml"))
    groups = [group for file in files for group in yaml.safe_load(file.read_bytes())["groups"]]
    for group in groups:
        for rule in group["rules"]:
            rule["expr"] = " ".join(rule["expr"].split())
    resource = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "sketchwatch"},
        "spec": {"groups": groups},
    }
    notice = "# Made from deploy/prometheus/*.rules.yml by `make dashboards`. Edit those.\n"
    return notice + yaml.safe_dump(resource, sort_keys=False, width=100)


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
