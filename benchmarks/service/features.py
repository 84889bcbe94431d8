"""Each feature alone, through `run`, `scan` and the API, beside consuming and decoding alone."""

import functools
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import geometric_mean, median
from typing import Any

from benchmarks.service.calls import Calls
from benchmarks.service.contenders import Timing, Workload, rate, run_peer, run_scan, run_service
from benchmarks.service.datasets import Shape, load
from benchmarks.service.lab import Lab, note
from benchmarks.service.report import megabytes, print_table

_JSON = Shape()
# So that no encoding takes much longer than another.
_FEWER = {"padded": 5, "gzip": 2}
_BY = {"by": ["value.tenant"]}
_CSV = {
    "format": "csv",
    "columns": [name for name in next(Calls(1).requests()) if name != "headers"],
}
_ACCESS_LOG = r'^(?P<ip>\S+) \S+ (?P<user>\S+) \[[^\]]+\] "\S+ (?P<url>\S+) [^"]*" (?P<status>\d+)'


@dataclass(frozen=True)
class Feature:
    sketch: dict[str, Any]
    same_as: dict[str, str] = field(default_factory=dict)
    """The columns that give the right answer, in place of the sketch's settings."""
    shape: Shape = _JSON
    stream: dict[str, Any] | None = None

    @property
    def workload(self) -> Workload:
        return Workload({"it": self.sketch}, self.stream, {"it": self.sketch | self.same_as})

    @property
    def floor(self) -> Shape:
        """Returns the records to decode alone. Text and damaged records stand beside JSON."""
        is_text = self.shape.encoding in ("text", "csv", "logfmt")
        return _JSON if is_text or self.shape.cut_every else self.shape


def _of(kind: str, name: str, **settings: Any) -> Feature:
    return Feature({"type": kind, "field": name, **settings})


def _top(name: str, same_as: str | None = None, **settings: Any) -> Feature:
    return replace(_of("frequency", name, **settings), same_as={"field": same_as or name})


def _seconds(name: str, **stream: Any) -> Feature:
    return Feature(
        {"type": "quantile", "field": name}, {"field": "seconds"}, Shape("timed"), stream
    )


FEATURES = {
    "frequency of addresses": _top("value.ip"),
    "frequency of UUIDs": _top("value.user"),
    "frequency of URLs": _top("value.url"),
    "frequency of keys": _top("key"),
    "frequency with weight": _top("value.ip", weight="value.millis"),
    "frequency with by": _top("value.user", **_BY),
    "cardinality": _of("cardinality", "value.user"),
    "cardinality with by": _of("cardinality", "value.user", **_BY),
    "membership": _of("membership", "value.user"),
    "spread": _of("spread", "value.ip", of="value.url"),
    "spread with by": _of("spread", "value.ip", of="value.url", **_BY),
    "duplicates": replace(_of("duplicates", "header.message-id"), same_as={"field": "id"}),
    "quantile": _of("quantile", "value.millis"),
    "quantile with by": _of("quantile", "value.millis", **_BY),
    "ratio": replace(
        _of("ratio", "value.ip", when={"value.status": {"gte": 500}}), same_as={"when": "failed"}
    ),
    "matches": replace(
        _top("value.ip", where={"value.url": {"matches": r"/api/v\d+/"}}),
        same_as={"weight": "is_api"},
    ),
    "prefix": _top("value.ip", "network", prefix=24, prefix6=48),
    "redact": _top("value.user", "digest", redact=True),
    "time": replace(_top("value.ip"), stream={"time": "value.time"}),
    "step route": _top("value.url | route", "route"),
    "steps trim and lower": _top("value.login | trim | lower", "login"),
    "steps split and address": _top('value.forwarded | split(",") | [0] | address', "ip"),
    "step match": _top(r'value.message | match("to (\S+)")', "ip"),
    "step json": _top("value.context | json | .login", "login"),
    "step duration": _seconds("value.took | duration"),
    "delay": _seconds("delay", time="value.began"),
    "decode_error": replace(
        _top("key", where={"decode_error": {"exists": False}}), shape=Shape(cut_every=100)
    ),
    "csv": replace(_top("value.ip"), shape=Shape("csv"), stream=_CSV),
    "logfmt": replace(_top("value.ip"), shape=Shape("logfmt"), stream={"format": "logfmt"}),
    "pattern": replace(_top("value.url"), shape=Shape("text"), stream={"pattern": _ACCESS_LOG}),
    "step gzip": replace(_top("value | gzip | .ip", "ip"), shape=Shape("gzip")),
    "split lines": replace(_top("value.ip"), shape=Shape(lines=10), stream={"split": "lines"}),
    "msgpack": replace(_top("value.ip"), shape=Shape("msgpack")),
    "records of 5 kB": replace(_top("value.ip"), shape=Shape("padded")),
}

Results = dict[str, dict[str, list[Timing]]]
"""By feature, the timings of `floor`, `run` and `scan`, and `earlier` of `run` at a commit."""


def measure(
    lab: Lab, names: Collection[str], count: int, repeats: int, commit: str | None
) -> Results:
    """The floor is timed next to each feature, because a machine's speed drifts."""
    calls, datasets = functools.cache(Calls), {}
    for shape in dict.fromkeys(s for n in names for s in (FEATURES[n].floor, FEATURES[n].shape)):
        note(f"Loading {shape}.")
        datasets[shape] = load(lab.broker, calls(count // _FEWER.get(shape.encoding, 1)), shape)
        run_peer(lab, datasets[shape], "loops", "consume", {})  # warms the broker
    results: Results = defaultdict(lambda: defaultdict(list))
    for repeat in range(1, repeats + 1):
        for name in names:
            feature, timings = FEATURES[name], results[name]
            dataset = datasets[feature.shape]
            timings["run"].append(run_service(lab, dataset, feature.workload))
            timings["floor"].append(run_peer(lab, datasets[feature.floor], "loops", "floor", {}))
            timings["scan"].append(run_scan(lab, dataset, feature.workload))
            if commit:
                with suppress(RuntimeError):  # it stops at a feature that it does not have
                    earlier = run_service(lab, dataset, feature.workload, commit=commit)
                    timings["earlier"].append(earlier)
            rates = ", ".join(f"{way} {rate(runs[-1:]):,.0f}" for way, runs in timings.items())
            note(f"{repeat}/{repeats} {name}: {rates} a CPU second")
    return results


def print_results(results: Results) -> None:
    ratios = {
        way: {name: rate(runs[way]) / rate(runs["floor"]) for name, runs in results.items()}
        for way in ("run", "scan")
    }
    gains = {n: rate(t["run"]) / rate(t["earlier"]) for n, t in results.items() if "earlier" in t}
    ratios |= {"earlier": gains} if gains else {}
    lines = [
        (
            name,
            f"{rate(timings['run']) / 1000:,.0f}",
            *(f"{own[name]:.2f}" if name in own else "" for own in ratios.values()),
            f"{1000 * median(run.api_seconds for run in timings['run']):.0f} ms",
            megabytes(median(run.peak_memory for run in timings["run"])),
        )
        for name, timings in results.items()
    ]
    for name, figure in (("worst", min), ("geometric mean", geometric_mean)):
        figures = (f"{figure(ratios[way].values()):.2f}" for way in ratios)
        lines.append((f"**{name}**", "", *figures, "", ""))
    header = ("1,000 records a CPU second", "`run`, of the floor", "`scan`, of the floor")
    earlier = ["`run`, over the earlier commit"] if gains else []
    print_table(("feature", *header, *earlier, "API", "peak memory"), lines)
