"""An explanation as a document, and that document in words."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from consumer.keys import OTHER, Masker, label_of
from consumer.runtime import DAY, HOUR, MINUTE, SECOND
from consumer.settings.fields import field_text
from consumer.survey.explain import Activity, Finding, place_of

Document = dict[str, Any]

_BARS = "·▁▂▃▄▅▆▇█"
_LISTED = 6
_LONGEST_VALUE = 80


def document(activity: Activity, findings: Sequence[Finding], masker: Masker) -> Document:
    own, others, sketch = activity.own, activity.others, activity.sketch
    is_weighted = sketch.selection.weight is not None
    sample = own.sample.batch()
    places = {*activity.ends, *(place_of(sample, at) for at in range(min(len(sample), 2)))}
    return {
        "stream": activity.stream.name,
        "sketch": sketch.name,
        "key": activity.target.label,
        "since": _iso(activity.period.start),
        "until": _iso(activity.period.stop),
        "records": activity.tally.records,
        "skipped": {
            str(why): n for why, n in activity.tally.skips_of(activity.sketch.name).items()
        },
        "count": own.count,
        "total": own.count + others.count,
        "weight": own.weight if is_weighted else None,
        "total_weight": own.weight + others.weight if is_weighted else None,
        "course": {
            "step_seconds": activity.step // SECOND,
            "key": own.course.tolist(),
            "others": others.course.tolist(),
        },
        "partitions": [
            {"topic": topic, "partition": number, "count": count}
            for (topic, number), count in activity.partitions.most_common()
        ],
        "groups": [
            {
                "labels": {
                    name: label_of(masker(group[at])) if group else OTHER
                    for at, name in enumerate(sketch.labels)
                },
                "count": count,
            }
            for group, count in activity.groups.most_common()
        ],
        "examples": [
            {"time": _iso(time), "topic": topic, "partition": number, "offset": offset}
            for time, (topic, number), offset in sorted(places)
        ],
        "sampled": not (own.sample.is_complete and others.sample.is_complete),
        "findings": [
            {
                "field": field_text(each.field),
                "measure": each.measure,
                **({"value": each.value} if each.measure == "share" else {}),
                **({"among": each.among} if each.measure == "distinct" else {}),
                "key": each.own,
                "others": each.others,
            }
            for each in findings
        ],
    }


def lines(told: Document, brokers: str) -> Iterator[str]:
    since, until = _local(told["since"]), _local(told["until"])
    end = f"{until:%H:%M:%S}" if since.date() == until.date() else f"{until:%Y-%m-%d %H:%M:%S}"
    yield (
        f"{told['key']} in {told['stream']}/{told['sketch']}, "
        f"from {since:%Y-%m-%d %H:%M:%S} to {end} {until:%Z}"
    )
    yield ""
    yield from _totals(told)
    if not told["count"]:
        return
    yield ""
    yield from _chart(told["course"], since, until)
    yield ""
    yield "What sets it apart" + ", judged by a sample" * told["sampled"] + ":"
    width = max((len(each["field"]) for each in told["findings"]), default=0)
    yield from (f"  {each['field']:{width}}  {_finding(each)}" for each in told["findings"])
    if not told["findings"]:
        yield "  Nothing in its other fields."
    yield ""
    partitions = [(f"{p['topic']}[{p['partition']}]", p["count"]) for p in told["partitions"]]
    yield f"Partitions: {_counted(partitions)}"
    if groups := [(_labels(each["labels"]), each["count"]) for each in told["groups"]]:
        yield f"Groups: {_counted(groups)}"
    yield "Records to open, from its first to its last:"
    for each in told["examples"]:
        place = f"-t {each['topic']} -p {each['partition']} -o {each['offset']}"
        yield f"  kcat -C -b {shlex.quote(brokers)} {place} -c 1  # {_local(each['time']):%H:%M:%S}"


def _totals(told: Document) -> Iterator[str]:
    count, total = told["count"], told["total"]
    if count:
        yield f"Count: {count:,} of {total:,} ({_percent(count / total)})"
    else:
        yield f"The key is not among the {total:,} that the sketch counts in this stretch."
    if count and told["total_weight"]:
        weight, whole = told["weight"], told["total_weight"]
        yield f"Weight: {_number(weight)} of {_number(whole)} ({_percent(weight / whole)})"
    if told["skipped"]:
        yield "Skipped: " + ", ".join(f"{n:,} {reason}" for reason, n in told["skipped"].items())


def _chart(course: Document, since: datetime, until: datetime) -> Iterator[str]:
    """Each row has its own scale."""
    step = course["step_seconds"] * SECOND
    units = ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"))
    span = next(f"{step // unit}{name}" for unit, name in units if step % unit == 0)
    for name in ("key", "others"):
        peak = max(course[name])
        bars = "".join(
            _BARS[-(-count * (len(_BARS) - 1) // max(peak, 1))] for count in course[name]
        )
        yield f"  {name:6}  {bars}  peak {peak:,} in {span}"
    layout = "%H:%M" if step < 30 * MINUTE else "%m-%d %H:%M"
    start, end = since.strftime(layout), until.strftime(layout)
    yield f"  {'':6}  {start} {end:>{max(len(course['key']) - len(start) - 1, 0)}}"


def _finding(found: Document) -> str:
    own, others = found["key"], found["others"]
    if found["measure"] == "distinct":
        return f"{own:,} different values in {found['among']:,}, against {others:,} for the others"
    if found["measure"] == "median":
        return f"median {_number(own)}, against {_number(others)} for the others"
    value = "absent" if found["measure"] == "absent" else found["value"] or "(redacted)"
    value = value[:_LONGEST_VALUE] + "…" * (len(value) > _LONGEST_VALUE)
    against = "" if others is None else f", against {_percent(others)} of the others"
    return f"{_percent(own)} {value}{against}"


def _counted(counts: Sequence[tuple[str, int]]) -> str:
    more = len(counts) - _LISTED
    listed = ", ".join(f"{count:,} in {name}" for name, count in counts[:_LISTED])
    return listed + f", and {more:,} more" * (more > 0)


def _labels(labels: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in labels.items())


def _percent(share: float) -> str:
    """Only none reads 0%, and only all 100%."""
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _number(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def _iso(time: int) -> str:
    latest = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
    moment = datetime.fromtimestamp(min(max(time, 0) / SECOND, latest), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _local(iso: str) -> datetime:
    return datetime.fromisoformat(iso).astimezone()
