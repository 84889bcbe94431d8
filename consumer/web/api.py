"""The JSON API: a function for each path, listed in `ENDPOINTS`, which returns a document.

Each function reads the published snapshot once, so that its answer is of one moment.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache
from http import HTTPStatus
from itertools import groupby
from typing import Any

import msgspec
from tornado.web import HTTPError

from consumer.config.specs import Selection, SketchSpec, StreamSpec
from consumer.fields import FieldPath
from consumer.keys import Key, key_of, label_of
from consumer.metric import Breach
from consumer.query.alerts import breach_command, command, summary
from consumer.query.lookup import Meaning, NoSuchKeyError, Spelling, meanings_in
from consumer.query.snapshot import MAX_GROUPS, IngestMetrics, PublishedState, Snapshot
from consumer.query.window import Span, WindowResult, topic_rank
from consumer.runtime import SECOND
from consumer.settings.fields import field_text
from consumer.types import SKETCH_TYPES
from consumer.types.base import Answer, Output
from consumer.web.metrics import lag_seconds, names_of, release

Document = dict[str, Any]

MAX_TOP = 1000
CHUNK_BYTES = 256 * 1024

_FILTERS = ("stream", "sketch", "window")
_PARTITION = FieldPath("partition")
_TYPES_WITH_KEYS = [kind.type for kind in SKETCH_TYPES if kind.answers_keys]


class ApiError(HTTPError):
    """This error ends a request. Its message never repeats what was sent, which may be private."""

    def __init__(self, status: int, message: str, choices: Collection[str] | None = None) -> None:
        super().__init__(status, message)
        self.document: Document = {"error": message}
        if choices is not None:
            self.document["choices"] = list(choices)


def bad_request(message: str, choices: Collection[str] | None = None) -> ApiError:
    return ApiError(HTTPStatus.BAD_REQUEST, message, choices)


def json_chunks(document: Document) -> Iterator[bytes]:
    """Yields a document as a line of JSON. Only the last chunk is shorter than `CHUNK_BYTES`.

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
    if len(text) >= CHUNK_BYTES:
        yield b""


def results(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    """Returns what the gauges say. There can be very many results, so they come as an iterator."""
    _refuse_unknown(parameters, (*_FILTERS, "top"))
    snapshot, health = published.snapshot, published.health
    views = _matching(snapshot.windows, parameters)
    streams = {view.stream for view in views}
    records = sum(health.records.get(stream, 0) for stream in streams) if health else None
    # Alerts look at one window of a sketch, and whoever asks for another wants to know as well.
    sketches = {(view.stream, view.sketch.name) for view in views}
    related = [view for view in snapshot.windows if (view.stream, view.sketch.name) in sketches]
    return {
        **_numbers(records=records),
        "results": _result_documents(views, _top(parameters.get("top")), now),
        "breaches": _breach_documents(snapshot, related),
    }


def results_document(
    windows: Iterable[WindowResult], records: int | None, top: int | None = None
) -> Document:
    """Returns the document of `results` for a scan, which has no lag and no alerts."""
    return {**_numbers(records=records), "results": list(_result_documents(windows, top, None))}


def _top(text: str | None) -> int | None:
    """Returns the number in the parameter `top`, or None if it is not given."""
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_TOP):
        raise bad_request(f"top must be a whole number from 1 to {MAX_TOP}.")
    return int(text)


def _result_documents(
    windows: Iterable[WindowResult], top: int | None, now: int | None
) -> Iterator[Document]:
    """Yields a document for each group of each window. A window that is not known gets one too."""
    for view in windows:
        heading = {
            "stream": view.stream,
            "sketch": view.sketch.name,
            "type": view.sketch.aggregator.type,
            "window": view.window,
            **_span_document(view.span, now),
        }
        if not view.known:
            yield heading | {"labels": {}}
        for group in view.results() if top is None else view.each_result(top):
            document = heading | {"labels": dict(group.labels)}
            if view.sketch.labels:
                document["partial"] = group.partial
            document |= _sample_document(group.sampled_ratio) | _answer_document(group.result)
            if (items := group.result.top) is not None:
                document["top"] = [
                    {"key": label_of(item.key), **_answer_document(item)} for item in items
                ]
                if top and (notes := list(view.sketch.aggregator.caveats([group.result]))):
                    document["notes"] = notes
            yield document


def query(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    """Returns one window's answer for one key, whether or not that key is exported."""
    snapshot = published.snapshot
    views = _matching(snapshot.windows, parameters)
    view = _only([view for view in views if view.sketch.aggregator.answers_keys] or views)
    by = {f"by.{name}": name for name in view.sketch.labels}
    _refuse_unknown(parameters, (*_FILTERS, "key", "label", *by))
    if ("key" in parameters) == ("label" in parameters):
        raise bad_request(
            "Give either key= (the text as records have it) or label= (a key as results show it)."
        )
    labels = {name: parameters[given] for given, name in by.items() if given in parameters}
    secret = published.config.secret
    # A Bloom filter names no keys, so a mask is traced through the stream's other sketches too.
    others = [other for other in snapshot.windows if other.stream == view.stream]
    [meaning] = _meanings(parameters, view, [view, *others], secret)
    if (stored := meaning.key_in(view.sketch, secret)) is None:
        raise bad_request("No key is shown with this label. Give the key's own text as key=.")
    shown = {"key": meaning.label} if "key" in parameters else {}
    answer = view.query(stored, labels)
    if answer is None:
        raise bad_request(
            f"A {view.sketch.aggregator.type} sketch keeps nothing about single keys. "
            f"Ask one of these types: {', '.join(_TYPES_WITH_KEYS)}."
        )
    values = _answer_document(answer) if view.known else {}
    values |= _sample_document(view.sampled_ratio(labels))
    return {**shown, **values, **names_of(view), **_span_document(view.span, now)}


def key(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    """Returns one key's answers from every sketch and window that counts the same field."""
    _refuse_unknown(parameters, (*_FILTERS, "text", "label"))
    if ("text" in parameters) == ("label" in parameters):
        raise bad_request("Give either text= (what was typed) or label= (a key as it is shown).")
    snapshot = published.snapshot
    views = _matching(snapshot.windows, {**parameters, "window": ""})
    origin = _only(list({(view.stream, view.sketch.name): view for view in views}.values()))
    views = [
        view
        for view in snapshot.windows
        if (view.stream, view.sketch.selection.key) == (origin.stream, origin.sketch.selection.key)
        and view.sketch.aggregator.answers_keys
    ]
    if not views:
        raise bad_request("No sketch of this field keeps anything about single keys.")
    secret = published.config.secret
    found = _meanings(parameters, origin, views, secret)
    sketches = []
    for name, group in groupby(views, lambda view: view.sketch.name):
        windows = list(group)
        document: Document = {"sketch": name}
        keys = [meaning.key_in(windows[0].sketch, secret) for meaning in found]
        if keys[0] is not None:
            known = [each for each in keys if each is not None]
            document |= _answers(snapshot, windows, known, origin, parameters.get("window"), now)
        else:
            document["unanswered"] = "label_only" if found[0].clear is None else "no_address"
        sketches.append(document)
    label, times = found[0].fullest_label, _time_range(snapshot, origin, parameters.get("window"))
    explain = command(published.flags, origin.stream, times, origin.sketch.name, label, {})
    return {"key": label, "stream": origin.stream, "sketches": sketches, "explain": explain}


def _time_range(snapshot: Snapshot, origin: WindowResult, window: str | None) -> range:
    """Returns the times of the window with this name, preferably in the sketch of `origin`."""
    named = [v for v in snapshot.windows if (v.stream, v.window) == (origin.stream, window)]
    span = max(named, key=lambda view: view.sketch is origin.sketch, default=origin).span
    assert span is not None
    return range(span.start, span.end + SECOND)


def _meanings(
    parameters: Mapping[str, str],
    origin: WindowResult,
    views: Sequence[WindowResult],
    secret: bytes | None,
) -> list[Meaning]:
    """Returns the keys that a request may mean by its one `key`, `label` or `text` parameter."""
    spellings: dict[str, Spelling] = {"key": "record", "label": "label", "text": "either"}
    [name] = spellings.keys() & parameters.keys()
    try:
        return meanings_in(parameters[name], spellings[name], origin, views, secret)
    except NoSuchKeyError as error:
        raise bad_request(str(error)) from None


def _answers(
    snapshot: Snapshot,
    views: Sequence[WindowResult],
    keys: Sequence[Key],
    origin: WindowResult,
    window: str | None,
    now: int,
) -> Document:
    """Returns what one sketch's windows say about a key that was looked up in `origin`.

    If it is in doubt which of `keys` is meant, the highest answer holds for them all.
    """
    answers = {
        view.window: max((view.query(key, {}) for key in keys), key=_estimate)
        for view in views
        if view.known
    }
    own = label_of(views[0].masker.given(keys[0]))
    shares = snapshot.usual_shares.get((origin.stream, views[0].sketch.name), {})
    usual = _numbers(usual_share=shares.get(key_of(own), shares.get(None)))
    document = {
        # A sketch that hides nothing must not give away what is behind the origin's mask.
        "key": label_of(origin.masker.given(views[0].masker.given(keys[0]))),
        "windows": [
            {"window": view.window, **_span_document(view.span, now), **usual}
            | (_answer_document(answers[view.window]) if view.known else {})
            | _sample_document(view.sampled_ratio({}))
            for view in views
        ],
        "breaches": [each for each in _breach_documents(snapshot, views) if each.get("key") == own],
    }
    # Asking every group is slow, so it is done for one window.
    holding = [view for view in views if _estimate(answers.get(view.window))]
    if holding and views[0].sketch.labels:
        view = next((view for view in holding if view.window == window), holding[0])
        document["groups"] = _groups(view, keys[0])
    return document


def _groups(view: WindowResult, key: Key) -> list[Document]:
    """Returns the groups that surely hold the key, with most of it first."""
    answers = [(group.labels, view.query(key, group.labels)) for group in view.results()]
    return [
        {"window": view.window, "labels": dict(labels), **_answer_document(answer)}
        | _sample_document(view.sampled_ratio(labels))
        for labels, answer in sorted(answers, key=lambda pair: -_estimate(pair[1]))
        if answer and answer.lower_bound
    ]


def _estimate(answer: Answer) -> float:
    return getattr(answer, "estimate", 0)


def history(published: PublishedState, parameters: Mapping[str, str], _now: int) -> Document:
    """Returns the recent values that the page charts."""
    _refuse_unknown(parameters, _FILTERS)
    recent = published.history
    return {
        "max_groups": MAX_GROUPS,
        "history": [
            {
                **names_of(view),
                "labels": dict(labels),
                "points": [[_number(time / SECOND), _number(value)] for time, value in points],
            }
            for view in _matching(published.snapshot.windows, parameters)
            for labels, points in recent.of(view).items()
        ],
    }


def alerts(published: PublishedState, parameters: Mapping[str, str], _now: int) -> Document:
    """Returns what is unusual or past a threshold, the most urgent first, and what is learning."""
    _refuse_unknown(parameters, ())
    snapshot = published.snapshot
    breaches = sorted(
        snapshot.breaches(), key=lambda each: (not each.is_firing, each.alert.severity, -each.since)
    )
    views = {(view.stream, view.sketch.name, view.window): view for view in snapshot.windows}
    return {
        "alerts": [
            {
                "name": f"Sketchwatch{breach.alert.name}",
                "severity": breach.alert.severity,
                **_breach_document(breach),
                **({} if breach.key is None else {"key_text": breach.key_text}),
                **breach.about,
                "unit": breach.alert.unit,
                **_numbers(since=breach.since / SECOND),
                **_sample_document(view.sampled_ratio(breach.labels) if view else None),
                "by_minute": breach.is_by_minute,
                "firing": breach.is_firing,
                "incident": breach.incident,
                "summary": summary(breach),
                "runbook": f"sketchwatch{breach.alert.name.lower()}",
                "explain": breach_command(breach, published.flags),
            }
            for breach in breaches
            for view in [views.get((breach.stream, breach.sketch or "", breach.window or ""))]
        ],
        "learning": [each._asdict() for each in snapshot.learning],
    }


def topics(published: PublishedState, parameters: Mapping[str, str], _now: int) -> Document:
    """Returns each topic's rate, skew and hottest key, in the order of `sketchwatch top`.

    A stream whose sketches do not tell its topics apart counts as one topic.
    """
    _refuse_unknown(parameters, ())
    rows: defaultdict[tuple[str, str | None], Document] = defaultdict(dict)
    for view in _topic_windows(published.snapshot):
        assert view.span is not None
        partitions, seconds = view.span.partitions, (view.span.end - view.span.start) / SECOND
        for group in view.results():
            names, volume = [*(group.labels.values() or partitions)], group.result.volume
            topic = names[0] if len(names) == 1 else None
            row, top = rows[view.stream, topic], (group.result.top or ())[:1]
            row |= names_of(view) | {"labels": group.labels, "topic": topic} | row
            row |= _numbers(records=volume, records_per_second=volume / max(seconds, 1))
            row |= _sample_document(group.sampled_ratio)
            if top and view.sketch.selection.key != _PARTITION:
                row |= {"key": label_of(top[0].key)} | _answer_document(top[0])
            elif top and topic and topic in partitions:
                count = partitions[topic]
                row |= {"partitions": count, "skew": top[0].estimate / volume * count}
    values = ("records", "share_lower_bound", "skew", "partitions")
    return {
        "topics": sorted(rows.values(), key=lambda r: topic_rank(*(r.get(v, 0) for v in values)))
    }


def _topic_windows(snapshot: Snapshot) -> list[WindowResult]:
    """Returns each stream's best window of keys, and then the one of partitions.

    Only plain counts by topic serve. The record key's are best, and then the first in the file.
    """
    best: dict[tuple[bool, str], WindowResult] = {}
    for view in sorted(snapshot.windows, key=lambda v: v.sketch.selection.key != FieldPath("key")):
        own = view.sketch.selection
        is_plain = view.sketch.aggregator.type == "frequency" and not (own.weight or own.where)
        if is_plain and [field for _, field in own.by] in ([], [FieldPath("topic")]):
            best.setdefault((own.key == _PARTITION, view.stream), view)
    return [best[place] for place in sorted(best)]


def status(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    """Returns the streams, sketches and windows that exist, and how reading them goes."""
    _refuse_unknown(parameters, ())
    health, config = published.health, published.config
    windows = defaultdict(list)
    for view in published.snapshot.windows:
        document = {"name": view.window, **_span_document(view.span, now)}
        windows[view.stream, view.sketch.name].append(document)
    learning = {(each.stream, each.sketch) for each in published.snapshot.learning}
    return {
        "version": release(),
        **_numbers(interval_seconds=config.state.interval / SECOND),
        "streams": [
            {
                "name": stream.name,
                "topics": list(stream.topics),
                **_numbers(lateness_seconds=stream.lateness / SECOND),
                **(_ingestion(stream, health) if health else {}),
                "sketches": [
                    {**_sketch(sketch), "windows": windows[stream.name, sketch.name]}
                    | {"learning": (stream.name, sketch.name) in learning}
                    | ({"skipped": _skipped(stream, sketch, health)} if health else {})
                    for sketch in stream.sketches
                ],
            }
            for stream in config.streams
        ],
    }


def _ingestion(stream: StreamSpec, health: IngestMetrics) -> Document:
    """Returns how far this process has read a stream."""
    return {
        "records": health.records.get(stream.name, 0),
        "lag_records": sum(lag for (topic, _), lag in health.lag.items() if stream.reads(topic)),
        "missing_topics": [topic for name, topic in health.missing_topics if name == stream.name],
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
        **_numbers(**{f"{name}_seconds": each / SECOND for name, each in spec.durations.items()}),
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
        **_numbers(prefix=selection.prefix, prefix6=selection.prefix6),
        "where": list(dict.fromkeys(field_text(each.field) for each in selection.where)),
        "when": list(dict.fromkeys(field_text(each.field) for each in selection.when)),
    }


def _tiles(outputs: Sequence[Output]) -> list[Document]:
    """Returns how the page shows those of the outputs that have a tile."""
    return [
        {"member": each.name, **each.tile._asdict(), "label": each.label}
        for each in outputs
        if each.tile
    ]


def _skipped(stream: StreamSpec, sketch: SketchSpec, health: IngestMetrics) -> dict[str, int]:
    """Returns how many records a sketch has skipped, by reason."""
    return {
        str(reason): count
        for (*place, reason), count in health.skipped.items()
        if count and place == [stream.name, sketch.name]
    }


ENDPOINTS: dict[str, Callable[[PublishedState, Mapping[str, str], int], Document]] = {
    "/api/v1/results": results,
    "/api/v1/query": query,
    "/api/v1/key": key,
    "/api/v1/history": history,
    "/api/v1/alerts": alerts,
    "/api/v1/topics": topics,
    "/api/v1/status": status,
}


def _refuse_unknown(parameters: Mapping[str, str], known: Collection[str]) -> None:
    """Raises ApiError if the request has a parameter that its path does not take."""
    if any(name not in known for name in parameters):
        raise bad_request("A parameter is not known here. These are.", known)


def _matching(
    views: Sequence[WindowResult], parameters: Mapping[str, str]
) -> Sequence[WindowResult]:
    """Returns the windows that `stream`, `sketch` and `window` choose. An empty one chooses all."""
    for level in _FILTERS:
        if wanted := parameters.get(level):
            choices = _choices(views, level)
            if wanted not in choices:
                message = f"There is no such {level}. Give one of the choices as {level}=."
                raise ApiError(HTTPStatus.NOT_FOUND, message, choices)
            views = [view for view in views if names_of(view)[level] == wanted]
    return views


def _only(views: Sequence[WindowResult]) -> WindowResult:
    """Returns the one window, or raises ApiError with the choices that would narrow them down."""
    for level in _FILTERS:
        if len(choices := _choices(views, level)) > 1:
            message = f"More than one {level} fits. Give one of the choices as {level}=."
            raise bad_request(message, choices)
    if not views:
        raise ApiError(HTTPStatus.NOT_FOUND, "There is no window to ask yet.")
    return views[0]


def _choices(views: Sequence[WindowResult], level: str) -> list[str]:
    """Returns the names of these windows' streams, sketches or windows, as `level` says."""
    return list(dict.fromkeys(names_of(view)[level] for view in views))


def _sample_document(ratio: float | None) -> Document:
    return {} if ratio is None else _numbers(sampled_ratio=ratio)


def _answer_document(answer: Answer) -> Document:
    """Returns the values of a result or of a query's answer, apart from its keys."""
    document = {}
    for name in _value_names(answer.__class__):
        if (value := getattr(answer, name)) is not None:
            document[name] = _numbers(**value) if isinstance(value, Mapping) else _number(value)
    return document


@cache
def _value_names(answer_class: type) -> list[str]:
    return [each.name for each in fields(answer_class) if each.name not in ("key", "top")]


def _span_document(span: Span | None, now: int | None) -> Document:
    """Returns a window's time range and gaps, and its lag if `now` is given."""
    if span is None:
        return {}
    lag = None if now is None else lag_seconds(span, now)
    times = _numbers(start=span.start / SECOND, end=span.end / SECOND, lag_seconds=lag)
    document = {**times, "complete": span.complete}
    if span.gaps:
        document |= {"gaps": [reason.value for reason in span.gaps], "known": span.known}
    if backfill := span.backfill:
        left = None if backfill.time_left is None else backfill.time_left / SECOND
        document["backfill"] = _numbers(
            ratio=backfill.done, remaining_offsets=backfill.remaining, remaining_seconds=left
        )
    return document


def _breach_documents(snapshot: Snapshot, windows: Iterable[WindowResult]) -> list[Document]:
    """Returns the breaches of single keys in these windows."""
    places = {(view.stream, view.sketch.name, view.window) for view in windows}
    return [
        _breach_document(breach)
        for breach in snapshot.breaches()
        if breach.key is not None and (breach.stream, breach.sketch, breach.window) in places
    ]


def _breach_document(breach: Breach) -> Document:
    """Returns what a breach is about, and its values."""
    names = {"stream": breach.stream, "sketch": breach.sketch, "window": breach.window}
    return {
        **{name: text for name, text in names.items() if text is not None},
        "labels": dict(breach.labels),
        **({} if breach.key is None else {"key": label_of(breach.key)}),
        "alert": breach.alert.id,
        **_numbers(
            value=breach.value, usual=breach.usual, threshold=breach.alert.threshold or None
        ),
    }


def _numbers(**values: float | None) -> Document:
    """Returns the values that are not None, in the form of `_number`."""
    return {name: _number(value) for name, value in values.items() if value is not None}


def _number(value: float) -> float:
    """Returns a whole number as an integer, so that JSON has 3 and not 3.0. Flags stay flags."""
    if isinstance(value, int):
        return value
    value = float(value)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value
