"""The deployment files, as tests read them."""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RULE_FILES = sorted(DEPLOY.glob("prometheus/*.rules.yml"))


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_bytes())


def rules():
    groups = [group for file in RULE_FILES for group in read_yaml(file)["groups"]]
    return [rule for group in groups for rule in group["rules"]]


def alerts():
    return [rule for rule in rules() if "alert" in rule]


def dashboards():
    return [json.loads(path.read_bytes()) for path in DEPLOY.glob("grafana/dashboards/*.json")]


def panel_queries():
    """(panel title, PromQL) for every query of every dashboard."""
    return [
        (panel["title"], target["expr"])
        for dashboard in dashboards()
        for panel in dashboard["panels"]
        for target in panel.get("targets", [])
    ]
