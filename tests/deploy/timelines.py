"""Minute-by-minute stories for `promtool test rules`.

A story gives what one copy exports, as {series: value or function of the minute}. The test
checks at every minute that the expected alert fires once, or not at all, and that no other does.
"""

from dataclasses import dataclass, field

import yaml

from tests.support.deploy_files import RULE_FILES
from tests.support.rig.prometheus import promtool

FIRING = 'count by (alertname, key) (ALERTS{alertstate="firing"})'


@dataclass(frozen=True)
class Story:
    name: str
    series: dict
    alert: str | None = None
    firing: range = range(0)
    key: str = ""
    minutes: int = 45
    other_copy: dict = field(default_factory=dict)
    """Where a second copy differs, for stories that are about that."""


def during(start, end, value, otherwise=None):
    """None stands for no series."""
    return lambda minute: value if start <= minute < end else otherwise


def of_window(metric, window="1m", **labels):
    pairs = {"stream": "web", "sketch": "clients", "window": window, **labels}
    return f"sketchwatch_{metric}{{" + ",".join(f'{k}="{v}"' for k, v in pairs.items()) + "}"


def healthy(*windows):
    gauges = {"lag_seconds": 5, "stale": 0, "complete": 1, "length_seconds": 300}
    return {of_window(f"window_{n}", window): v for n, v in gauges.items() for window in windows}


def one_copy(story):
    return {"a": _with_up(story.series)}


def two_copies(story):
    return {"a": _with_up(story.series), "b": _with_up(story.series | story.other_copy)}


def replaced_every_three_minutes(story):
    def while_alive(values, start):
        return lambda minute: _at(values, minute) if start <= minute < start + 3 else None

    return {
        f"from-{start}": {name: while_alive(v, start) for name, v in _with_up(story.series).items()}
        for start in range(0, story.minutes, 3)
    }


def run(story, copies, folder):
    key = f',key="{story.key}"' if story.key else ""
    once = [{"labels": f'{{alertname="{story.alert}"{key}}}', "value": 1}]
    checks = [
        {"expr": FIRING, "eval_time": f"{m}m", "exp_samples": once if m in story.firing else []}
        for m in range(story.minutes)
    ]
    check(story, copies, checks, folder)


def check(story, copies, checks, folder):
    inputs = [
        {"series": _scraped(series, pod), "values": _samples(values, story.minutes)}
        for pod, exported in copies.items()
        for series, values in exported.items()
    ]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    file = folder / "story.yml"
    file.write_text(yaml.safe_dump({"rule_files": list(map(str, RULE_FILES)), "tests": [test]}))
    promtool("test", "rules", file)


def _with_up(series):
    return {"up{}": 1} | series


def _scraped(series, pod):
    target = f'job="sketchwatch",namespace="kafka",instance="{pod}:9797",pod="{pod}",'
    return series.replace("{", "{" + target, 1)


def _at(values, minute):
    return values(minute) if callable(values) else values


def _samples(values, minutes):
    samples = [_at(values, minute) for minute in range(minutes)]
    return " ".join(
        str(now) if now is not None else "_" if before is None else "stale"
        for before, now in zip([None, *samples], samples, strict=False)
    )
