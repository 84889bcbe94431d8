"""Writes what `explain` found as a JSON document, and that document as text for a terminal."""

import math
import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from consumer.keys import OTHER, label_of
from consumer.runtime import DAY, HOUR, MINUTE, SECOND
from consumer.settings.fields import field_text
from consumer.survey.explain import Activity, Finding, place_of
from consumer.survey.skip_log import skips_text

Document = dict[str, Any]

_BARS = "·▁▂▃▄▅▆▇█"
_LISTED = 6
_LONGEST_VALUE = 80


def document(activity: Activity, findings: Sequence[Finding]) -> Document:
    """Returns the document that `explain --json` prints."""
    own, others, sketch = activity.own, activity.others, activity.sketch
    is_weighted = sketch.selection.weight is not None
    sample = own.sample.batch()
    places = {*activity.ends, *(place_of(sample, at) for at in range(min(len(sample), 2)))}
    return {
        "stream": activity.stream.name,
        "sketch": sketch.name,
        "key": activity.label,
        "is_partition": activity.is_partition,
        "within": activity.group,
        "since": iso_time(activity.period.start),
        "until": iso_time(activity.period.stop),
        "records": activity.tally.records,
        "skipped": activity.tally.skips_of(sketch.name),
        "count": own.count,
        "total": own.count + others.count,
        "weight": own.weight if is_weighted else None,
        "total_weight": own.weight + others.weight if is_weighted else None,
        "ratio": {"key": own.ratio, "others": others.ratio} if sketch.selection.when else None,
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
                    name: label_of(activity.masker(group[at])) if group else OTHER
                    for at, name in enumerate(sketch.labels)
                },
                "count": count,
            }
            for group, count in activity.groups.most_common()
        ],
        "examples": [place._asdict() | {"time": iso_time(place.time)} for place in sorted(places)],
        "sampled": not (own.sample.is_complete and others.sample.is_complete),
        "record_keys": [
            {"key": each.value, "share": each.own}
            for each in findings
            if each.measure == "heaviest"
        ],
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
            if each.measure != "heaviest"
        ],
    }


def lines(report: Document, brokers: str) -> Iterator[str]:
    """Yields the report of `explain` as text. `brokers` goes into kcat commands for examples."""
    since, until = _local(report["since"]), _local(report["until"])
    end = f"{until:%H:%M:%S}" if since.date() == until.date() else f"{until:%Y-%m-%d %H:%M:%S}"
    subject = f"Partition {report['key']}" if report["is_partition"] else report["key"]
    within = "".join(f" {name}={v}" for name, values in report["within"].items() for v in values)
    yield (
        f"{subject} in {report['stream']}/{report['sketch']}{within}, "
        f"from {since:%Y-%m-%d %H:%M:%S} to {end} {until:%Z}"
    )
    yield ""
    yield from _totals(report)
    if not report["count"]:
        return
    yield ""
    yield from _chart(report["course"], since, until)
    yield ""
    if report["record_keys"]:
        yield "Its heaviest record keys:"
        for each in report["record_keys"]:
            yield f"  {_percent(each['share']):>8}  {abridged(each['key'] or '(redacted)')}"
        yield ""
    yield "What sets it apart, judged by a sample:" if report["sampled"] else "What sets it apart:"
    width = max((len(each["field"]) for each in report["findings"]), default=0)
    yield from (f"  {each['field']:{width}}  {_finding(each)}" for each in report["findings"])
    if not report["findings"]:
        yield "  Nothing in its other fields."
    yield ""
    partitions = [f"{p['count']:,} in {p['topic']}[{p['partition']}]" for p in report["partitions"]]
    yield f"Partitions: {first_few(partitions)}"
    if groups := [f"{each['count']:,} in {_labels(each['labels'])}" for each in report["groups"]]:
        yield f"Groups: {first_few(groups)}"
    yield "Records to open, from its first to its last:"
    for each in report["examples"]:
        place = f"-t {each['topic']} -p {each['partition']} -o {each['offset']}"
        yield f"  kcat -C -b {shlex.quote(brokers)} {place} -c 1  # {_local(each['time']):%H:%M:%S}"


def _totals(report: Document) -> Iterator[str]:
    """Yields the report's lines on the key's share of the traffic, and on skipped records."""
    count, total = report["count"], report["total"]
    if count:
        yield f"Count: {count:,} of {total:,} ({_percent(count / total)})"
    else:
        yield f"The key is not among the {total:,} that the sketch counts in this time range."
    if count and report["total_weight"]:
        weight, total = report["weight"], report["total_weight"]
        yield f"Weight: {_number(weight)} of {_number(total)} ({_percent(weight / total)})"
    if count and (ratio := report["ratio"]):
        yield f"Ratio: {_percent(ratio['key'])}, against {_percent(ratio['others'])} for the others"
    if report["skipped"]:
        yield f"Skipped: {skips_text(report['skipped'])}"


def _chart(course: Document, since: datetime, until: datetime) -> Iterator[str]:
    """Yields bar charts over time of the key's traffic and of the rest, each with its own scale."""
    step = course["step_seconds"] * SECOND
    units = ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"))
    span = next(f"{step // unit}{name}" for unit, name in units if step % unit == 0)
    for name in ("key", "others"):
        peak = max(course[name])
        bars = "".join(
            _BARS[math.ceil(count * (len(_BARS) - 1) / max(peak, 1))] for count in course[name]
        )
        yield f"  {name:6}  {bars}  peak {peak:,} in {span}"
    layout = "%H:%M" if step < 30 * MINUTE else "%m-%d %H:%M"
    start, end = since.strftime(layout), until.strftime(layout)
    yield f"  {'':6}  {start} {end:>{max(len(course['key']) - len(start) - 1, 0)}}"


def _finding(found: Document) -> str:
    """Words one way in which a field differs between the explained key's records and the rest."""
    own, others = found["key"], found["others"]
    if found["measure"] == "distinct":
        return f"{own:,} different values in {found['among']:,}, against {others:,} for the others"
    if found["measure"] == "median":
        return f"median {_number(own)}, against {_number(others)} for the others"
    value = "absent" if found["measure"] == "absent" else found["value"] or "(redacted)"
    against = "" if others is None else f", against {_percent(others)} of the others"
    return f"{_percent(own)} {abridged(value)}{against}"


def abridged(label: str) -> str:
    """Returns a label, or its start if it is too long for a line of a report."""
    return label if len(label) <= _LONGEST_VALUE else f"{label[:_LONGEST_VALUE]}…"


def first_few(items: Sequence[str]) -> str:
    """Returns the first few items of a list, and how many more there are."""
    listed, more = ", ".join(items[:_LISTED]), len(items) - _LISTED
    return f"{listed}, and {more:,} more" if more > 0 else listed


def _labels(labels: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in labels.items())


def _percent(share: float) -> str:
    """Returns a share as a percentage, in which only none reads 0% and only all reads 100%."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _number(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def iso_time(time: int) -> str:
    """Returns a time in milliseconds as ISO 8601 in UTC, moved into the years that it can write."""
    latest = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
    moment = datetime.fromtimestamp(min(max(time, 0) / SECOND, latest), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _local(iso: str) -> datetime:
    return datetime.fromisoformat(iso).astimezone()
