"""Writes the committed files that are made from others: `make dashboards`."""

from pathlib import Path

import yaml
from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.health import health
from deploy.grafana.traffic import traffic

DEPLOY = Path(__file__).parent


def generated_files() -> dict[Path, str]:
    return {
        DEPLOY / "grafana/dashboards/traffic.json": _json(traffic()),
        DEPLOY / "grafana/dashboards/health.json": _json(health()),
        DEPLOY / "kubernetes/components/monitoring/prometheus-rule.yaml": _prometheus_rule(),
    }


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
