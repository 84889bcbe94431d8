"""Whether a contender's answer agrees with exact counts of the records."""

from collections import defaultdict
from typing import Any

import numpy as np

from benchmarks.service.datasets import Dataset
from benchmarks.service.traffic import Column
from benchmarks.service.workloads import Sketches

Answer = dict[str, Any]
"""`records`, and `sketches`: for each sketch and group, its figures.

The figures are a `volume` and a `top` of keys with their lower and upper bounds, an `estimate`,
or whatever else `/api/v1/results` says of the type.
"""

_LEADERS = 5
# Five standard errors, at the sizes that all contenders use.
_TOLERANCE, _GROUPED_TOLERANCE = 0.04, 0.08
_SAMPLED_TOLERANCE = 0.25


class WrongAnswerError(AssertionError):
    pass


def answer_of(document: dict[str, Any]) -> Answer:
    """From what `/api/v1/results` or `scan --json` says of one window."""
    sketches: dict[str, dict[str, Any]] = defaultdict(dict)
    for result in document["results"]:
        if not result.get("known", True):
            continue
        top = [(k["key"], k.get("lower_bound"), k["estimate"]) for k in result.get("top", ())]
        sketches[result["sketch"]]["".join(result["labels"].values())] = result | {"top": top}
    return {"records": document["records"], "sketches": sketches}


def check(answer: Answer, sketches: Sketches, dataset: Dataset) -> None:
    """Raises WrongAnswerError unless it does. The sketches' fields name the dataset's columns."""
    _expect_near("the number of records", answer["records"], dataset.requests, 0)
    for name, sketch in sketches.items():
        groups: dict[str, Column | slice] = {"": slice(None)}
        for field in map(_column_name, sketch.get("by", ())):
            ranks = dataset.columns[field]
            groups = {dataset.names[field](n): np.flatnonzero(ranks == n) for n in np.unique(ranks)}
        for group, rows in groups.items():
            what, found = f"{name} {group}".strip(), answer["sketches"].get(name, {}).get(group)
            _expect(found is not None, what, "nothing", "that it has records")
            _check_group(what, found, sketch, dataset, rows)


def _check_group(
    what: str, found: dict[str, Any], sketch: dict[str, Any], dataset: Dataset, rows: Column | slice
) -> None:
    def column(setting: str) -> Column:
        return dataset.columns[_column_name(sketch[setting])][rows]

    keys, name_of = column("field"), dataset.names.get(_column_name(sketch["field"]), str)
    match sketch["type"]:
        case "frequency":
            counts = np.bincount(keys, column("weight") if "weight" in sketch else None)
            _expect_near(f"the volume of {what}", found["volume"], counts.sum(), 0)
            bounds = {key: (lower, upper) for key, lower, upper in found["top"]}
            for rank in np.argsort(-counts)[: 1 if "by" in sketch else _LEADERS].tolist():
                key, truth = name_of(rank), counts[rank]
                lower, upper = bounds.get(key, (-1, -1))
                _expect(lower <= truth <= upper, f"{what} {key}", bounds.get(key), truth)
        case "cardinality" | "membership":
            tolerance = _GROUPED_TOLERANCE if "by" in sketch else _TOLERANCE
            _expect_near(what, found["estimate"], len(np.unique(keys)), tolerance)
        case "spread":
            [key, _, estimate], *_ = found["top"]
            [rank] = [n for n in np.argsort(-np.bincount(keys))[:100] if name_of(int(n)) == key]
            truth = len(np.unique(column("of")[keys == rank]))
            _expect_near(f"{what} {key}", estimate, truth, _SAMPLED_TOLERANCE)
        case "ratio":
            failed, counts = np.bincount(keys, column("when")), np.bincount(keys)
            _expect_near(what, found["overall"], failed.sum() / counts.sum(), 1e-9)
            ratios = {name_of(n): failed[n] / counts[n] for n in np.flatnonzero(failed).tolist()}
            _expect(bool(found["top"]), what, "no keys", "that some have failed")
            for key, _, estimate in found["top"]:
                _expect_near(f"{what} {key}", estimate, ratios.get(key, 0), _TOLERANCE)
        case "duplicates":
            truth = 1 - len(np.unique(keys)) / len(keys)
            _expect_near(what, found["ratio"], truth, _SAMPLED_TOLERANCE)
        case "quantile":
            for quantile, number in found["quantiles"].items():
                low, high = (
                    np.quantile(keys, float(quantile), method=m) for m in ("lower", "higher")
                )
                _expect_near(f"{what} {quantile}", number, np.clip(number, low, high), 0.01)
        case other:
            raise NotImplementedError(f"There is no check for the type {other}.")


def _column_name(field: str) -> str:
    return "ip" if field == "key" else field.removeprefix("value.")


def _expect_near(what: str, found: float, truth: float, tolerance: float) -> None:
    _expect(abs(found - truth) <= tolerance * truth, what, found, truth)


def _expect(holds: bool, what: str, found: object, truth: object) -> None:
    if not holds:
        raise WrongAnswerError(f"{what} reads {found}, and the truth is {truth}")
