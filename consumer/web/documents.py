"""Turns windows, breaches and settings into the JSON documents of the API and of `scan`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Any

import msgspec

from consumer.config.specs import Selection, SketchSpec, StreamSpec
from consumer.fields import FieldPath
from consumer.keys import label_of
from consumer.metric import Breach
from consumer.query.alerts import breach_command, summary
from consumer.query.snapshot import IngestMetrics, PublishedState, Snapshot
from consumer.query.window import Span, WindowResult, topic_rank
from consumer.records import Skip
from consumer.runtime import SECOND
from consumer.settings.fields import field_text
from consumer.types.base import Answer, Output
from consumer.web.metrics import lag_seconds, release

Document = dict[str, Any]

CHUNK_BYTES = 256 * 1024
_KEY = FieldPath("key")
_PARTITION = FieldPath("partition")


def json_chunks(document: Document) -> Iterator[bytes]:
    """Yields a document as a line of JSON. Only the last chunk may be under `CHUNK_BYTES`.

    A member that is an iterator becomes an array, and only one of its items is in memory at a time.
    """
    encode, text = msgspec.json.encode, bytearray(b"{")
    for place, (name, value) in enumerate(document.items()):
        text += (b"," if place else b"") + encode(name) + b":"
        if not isinstance(value, Iterator):
            text += encode(value)
            continue
        text += b"["
        for number, item in enumerate(value):
            text += (b"," if number else b"") + encode(item)
            if len(text) >= CHUNK_BYTES:
                yield bytes(text)
                text.clear()
        text += b"]"
    text += b"}\n"
    yield bytes(text)


def results_document(
    windows: Iterable[WindowResult], records: int | None, top: int | None = None
) -> Document:
    """Returns what /api/v1/results would for a scan, which has no lag and no alerts."""
    return {**numbers(records=records), "results": list(result_documents(windows, top, None))}


def result_documents(
    windows: Iterable[WindowResult], top: int | None, now: int | None
) -> Iterator[Document]:
    """Yields the JSON result of each `by` group in each window, or a stub if gaps cover it."""
    for window in windows:
        heading = {
            "stream": window.stream,
            "sketch": window.sketch.name,
            "type": window.sketch.aggregator.type,
            "window": window.name,
            **span_document(window.span, now),
        }
        if not window.known:
            yield heading | {"labels": {}}
        groups = window.results() if top is None else window.each_result(top)
        for group in groups:
            document = heading | {"labels": dict(group.labels)}
            if window.sketch.labels:
                document["partial"] = group.partial
            document |= numbers(sampled_ratio=group.sampled_ratio) | answer_document(group.result)
            if (items := group.result.top) is not None:
                document["top"] = [
                    {"key": label_of(item.key), **answer_document(item)} for item in items
                ]
                if top and (notes := list(window.sketch.aggregator.caveats([group.result]))):
                    document["notes"] = notes
            yield document


def answer_document(answer: Answer) -> Document:
    """Returns the values of a result or of a query's answer, apart from its keys."""
    document = {}
    for name in _value_names(answer.__class__):
        if (value := getattr(answer, name)) is not None:
            document[name] = numbers(**value) if isinstance(value, Mapping) else json_number(value)
    return document


@cache
def _value_names(answer_class: type) -> list[str]:
    return [each.name for each in fields(answer_class) if each.name not in ("key", "top")]


def span_document(span: Span | None, now: int | None) -> Document:
    """Returns a window's time range and gaps, and its lag if `now` is given."""
    if span is None:
        return {}
    lag = None if now is None else lag_seconds(span, now)
    times = numbers(start=span.start / SECOND, end=span.end / SECOND, lag_seconds=lag)
    document = {**times, "complete": span.complete}
    if span.gaps:
        document |= {"gaps": [reason.value for reason in span.gaps], "known": span.known}
    if backfill := span.backfill:
        left = None if backfill.time_left is None else backfill.time_left / SECOND
        document["backfill"] = numbers(
            ratio=backfill.done, remaining_offsets=backfill.remaining, remaining_seconds=left
        )
    return document


def breach_documents(snapshot: Snapshot, windows: Iterable[WindowResult]) -> list[Document]:
    """Returns as JSON the alerts about single keys in these windows' sketches, in any window."""
    sketches = {(window.stream, window.sketch.name) for window in windows}
    found = (b for b in snapshot.breaches() if (b.place.stream, b.place.sketch) in sketches)
    return [_breach_document(breach) for breach in found if breach.key is not None]


def _breach_document(breach: Breach) -> Document:
    """Returns as JSON where an alert was raised, with its value, usual value and threshold."""
    return {
        **breach.place.labels,
        "labels": dict(breach.labels),
        **({} if breach.key is None else {"key": label_of(breach.key)}),
        "alert": breach.alert.id,
        **numbers(value=breach.value, usual=breach.usual, threshold=breach.alert.threshold or None),
    }


def alert_document(breach: Breach, window: WindowResult | None, flags: Sequence[str]) -> Document:
    """Returns as JSON all that the page shows of an alert. `window` is its window, if any."""
    ratio = window.sampled_ratio(breach.labels) if window else None
    return {
        "name": f"Sketchwatch{breach.alert.name}",
        "severity": breach.alert.severity,
        **_breach_document(breach),
        **({} if breach.key is None else {"key_text": breach.key_text}),
        **breach.about,
        "unit": breach.alert.unit,
        **numbers(since=breach.since / SECOND, sampled_ratio=ratio),
        "by_minute": breach.is_by_minute,
        "firing": breach.is_firing,
        "incident": breach.incident,
        "summary": summary(breach),
        "runbook": f"sketchwatch{breach.alert.name.lower()}",
        "explain": breach_command(breach, flags),
    }


def topic_documents(snapshot: Snapshot) -> list[Document]:
    """Returns a document for each topic, the one that most needs a look first.

    A stream whose sketches do not tell its topics apart counts as one topic.
    """
    rows: dict[tuple[str, str | None], Document] = {}
    for window in _topic_windows(snapshot):
        assert window.span is not None
        partitions, seconds = window.span.partitions, (window.span.end - window.span.start) / SECOND
        for group in window.results():
            topics, volume = list(group.labels.values() or partitions), group.result.volume
            topic = topics[0] if len(topics) == 1 else None
            heading = {**window.place.labels, "labels": group.labels, "topic": topic}
            row = rows.setdefault((window.stream, topic), heading)
            # A watched key is listed even if it never came.
            top = [item for item in group.result.top or () if item.lower_bound]
            row |= numbers(records=volume, records_per_second=volume / max(seconds, 1))
            row |= numbers(sampled_ratio=group.sampled_ratio)
            if top and window.sketch.selection.key != _PARTITION:
                row |= {"key": label_of(top[0].key)} | answer_document(top[0])
            elif top and topic and topic in partitions:
                count = partitions[topic]
                row |= {"partitions": count, "skew": top[0].estimate / volume * count}
    values = ("records", "share_lower_bound", "skew", "partitions")
    return sorted(rows.values(), key=lambda row: topic_rank(*(row.get(v, 0) for v in values)))


def _topic_windows(snapshot: Snapshot) -> list[WindowResult]:
    """Picks the windows that supply each stream's hottest key and its skew for the topic list.

    Only plain counts, by topic at most, serve. The record key's win, then the first in the file.
    """
    best: dict[tuple[bool, str], WindowResult] = {}
    for window in sorted(snapshot.windows, key=lambda each: each.sketch.selection.key != _KEY):
        own = window.sketch.selection
        is_plain = window.sketch.aggregator.type == "frequency" and not (own.weight or own.where)
        if is_plain and [field for _, field in own.by] in ([], [FieldPath("topic")]):
            best.setdefault((own.key == _PARTITION, window.stream), window)
    return [best[place] for place in sorted(best)]


def status_document(published: PublishedState, now: int) -> Document:
    """Returns the settings and windows of each stream and sketch, with what has been read."""
    snapshot, metrics, config = published.snapshot, published.metrics, published.config
    learning = {(each.stream, each.sketch) for each in snapshot.learning}
    spans = defaultdict(list)
    for window in snapshot.windows:
        document = {"name": window.name, **span_document(window.span, now)}
        spans[window.stream, window.sketch.name].append(document)
    streams = []
    for stream in config.streams:
        sketches = []
        for sketch in stream.sketches:
            names = stream.name, sketch.name
            document = _sketch(sketch) | {"windows": spans[names], "learning": names in learning}
            if metrics:
                counts = {why.value: metrics.skipped.get((*names, why)) for why in Skip}
                document["skipped"] = {why: count for why, count in counts.items() if count}
            sketches.append(document)
        streams.append(_stream(stream, metrics) | {"sketches": sketches})
    interval = json_number(config.state.interval / SECOND)
    return {"version": release(), "interval_seconds": interval, "streams": streams}


def _stream(stream: StreamSpec, metrics: IngestMetrics | None) -> Document:
    """Returns a stream's settings, and how far this process has read it, if it ingests."""
    lateness = json_number(stream.lateness / SECOND)
    settings = {"name": stream.name, "topics": list(stream.topics), "lateness_seconds": lateness}
    if metrics is None:
        return settings
    return {
        **settings,
        "records": metrics.records.get(stream.name, 0),
        "lag_records": sum(lag for (topic, _), lag in metrics.lag.items() if stream.reads(topic)),
        "missing_topics": [topic for name, topic in metrics.missing_topics if name == stream.name],
    }


def _sketch(sketch: SketchSpec) -> Document:
    """Returns a sketch's settings, and what the page needs to show its type."""
    spec = sketch.aggregator
    return {
        "name": sketch.name,
        "type": spec.type,
        "by": list(sketch.labels),
        "weighted": sketch.selection.weight is not None,
        "redacted": sketch.selection.redact,
        **numbers(**{f"{name}_seconds": each / SECOND for name, each in spec.durations.items()}),
        **_fields(sketch.selection),
        "question": spec.question,
        "subject": spec.subject,
        "answers_keys": spec.answers_keys,
        "tiles": _tiles(spec.outputs),
        "key_tiles": _tiles(spec.key_outputs) if spec.key_result else None,
    }


def _fields(selection: Selection) -> Document:
    """Returns the fields that a sketch reads. It leaves out the private values of `where`."""
    named = {"field": selection.key, "of": selection.partner, "weight": selection.weight}
    return {
        **{name: field_text(field) for name, field in named.items() if field is not None},
        **numbers(prefix=selection.prefix, prefix6=selection.prefix6),
        "where": list(dict.fromkeys(field_text(each.field) for each in selection.where)),
        "when": list(dict.fromkeys(field_text(each.field) for each in selection.when)),
    }


def _tiles(outputs: Sequence[Output]) -> list[Document]:
    """Describes the tiles in which the web page shows a sketch type's values."""
    return [
        {"member": each.name, **each.tile._asdict(), "label": each.label}
        for each in outputs
        if each.tile
    ]


def numbers(**values: float | None) -> Document:
    """Returns the values that are not None, in the form of `json_number`."""
    return {name: json_number(value) for name, value in values.items() if value is not None}


def json_number(value: float) -> float:
    """Returns a whole number as an integer, so that JSON has 3 and not 3.0. Flags stay flags."""
    if isinstance(value, int):
        return value
    value = float(value)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value
