"""What is counted, as sketchwatch's configuration says it, and whether an answer is right."""

import uuid
from typing import Any

import numpy as np

from benchmarks.service.datasets import Dataset
from benchmarks.service.toolchains import PROGRAMS
from benchmarks.service.traffic import NAMES, Column

Sketches = dict[str, dict[str, Any]]
Answer = dict[str, Any]
"""`records`, then by sketch: `volume`, `top` (key, lower, upper) and `distinct` (by group)."""

NARROW: Sketches = {
    "clients": {"type": "frequency", "field": "value.ip"},
    "users": {"type": "cardinality", "field": "value.user"},
}
WIDE: Sketches = NARROW | {
    "paths": {"type": "frequency", "field": "value.path"},
    "bandwidth": {"type": "frequency", "field": "value.ip", "weight": "value.bytes"},
    "devices": {"type": "cardinality", "field": "value.device"},
    "regions": {"type": "cardinality", "field": "value.user", "by": ["value.region"]},
}
KEYS: Sketches = {
    "keys": {"type": "frequency", "field": "key"},
    "distinct_keys": {"type": "cardinality", "field": "key"},
}

_SCHEMAS = {"avro": "request.avsc", "protobuf": "request.proto"}
_LEADERS = 5
# Five standard errors, at the sizes that all contenders use.
_TOLERANCE, _GROUPED_TOLERANCE = 0.04, 0.08


class WrongAnswerError(AssertionError):
    pass


def configuration(
    bootstrap: str, topics: list[str], sketches: Sketches, format: str = "json", *, replica: bool
) -> dict[str, Any]:
    """Windows of 1m, 5m and 1h. All else is default."""
    name = uuid.uuid4().hex
    stream = {"topics": topics, "format": format, "windows": ["1m", "5m", "1h"]}
    if format in _SCHEMAS:
        stream["schema"] = str(PROGRAMS / _SCHEMAS[format])
    return {
        "kafka": {"bootstrap.servers": bootstrap, "group.id": f"group-{name}"},
        "state": {"topic": f"state-{name}"} if replica else {"path": f"state-{name}"},
        "streams": {"web": stream | {"sketches": sketches}},
    }


def answer_of(document: dict[str, Any]) -> Answer:
    """From what `/api/v1/results` says of one window."""
    answer: Answer = {"records": document["records"], "volume": {}, "top": {}, "distinct": {}}
    for result in document["results"]:
        name = result["sketch"]
        if result["type"] == "frequency":
            answer["volume"][name] = result["volume"]
            answer["top"][name] = [
                (item["key"], item["lower_bound"], item["estimate"]) for item in result["top"]
            ]
        else:
            group = "".join(result["labels"].values())
            answer["distinct"].setdefault(name, {})[group] = result["estimate"]
    return answer


def check(answer: Answer, sketches: Sketches, dataset: Dataset) -> None:
    """Raises WrongAnswerError unless the answer agrees with exact counts of the records."""

    def column(field: str) -> Column:
        return dataset.columns[_column_name(field)]

    _expect(answer["records"] == dataset.count, "records", answer["records"], dataset.count)
    for name, sketch in sketches.items():
        keys = column(sketch["field"])
        if sketch["type"] == "frequency":
            weights = column(sketch["weight"]) if "weight" in sketch else None
            _check_leaders(answer, name, sketch["field"], np.bincount(keys, weights))
        elif "by" in sketch:
            [field] = sketch["by"]
            groups, name_of = column(field), NAMES[_column_name(field)]
            truth = {name_of(n): _distinct(keys[groups == n]) for n in np.unique(groups)}
            _check_distinct(answer, name, truth, _GROUPED_TOLERANCE)
        else:
            _check_distinct(answer, name, {"": _distinct(keys)}, _TOLERANCE)


def _check_leaders(answer: Answer, name: str, field: str, counts: Column) -> None:
    volume, name_of = answer["volume"][name], NAMES[_column_name(field)]
    _expect(volume == counts.sum(), f"the volume of {name}", volume, counts.sum())
    bounds = {key: (lower, upper) for key, lower, upper in answer["top"][name]}
    for rank in np.argsort(-counts)[:_LEADERS].tolist():
        key, truth = name_of(rank), counts[rank]
        found = bounds.get(key)
        _expect(found is not None and found[0] <= truth <= found[1], f"{name} {key}", found, truth)


def _check_distinct(answer: Answer, name: str, truth: dict[str, int], tolerance: float) -> None:
    for group, count in truth.items():
        found = answer["distinct"][name].get(group, 0)
        _expect(abs(found - count) <= tolerance * count, f"{name} {group}".strip(), found, count)


def _distinct(keys: Column) -> int:
    return int(np.count_nonzero(np.bincount(keys)))


def _column_name(field: str) -> str:
    return "ip" if field == "key" else field.removeprefix("value.")


def _expect(holds: bool, what: str, found: object, truth: object) -> None:
    if not holds:
        raise WrongAnswerError(f"{what} reads {found}, and the truth is {truth}")
