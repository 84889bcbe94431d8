"""The JSON API. Each function reads the snapshot once, so an answer is of one moment."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from http import HTTPStatus
from itertools import groupby
from typing import Any

from consumer.config.specs import Selection, SketchSpec, StreamSpec
from consumer.keys import Key, label_of
from consumer.query.lookup import KeyLookup, NoSuchKeyError, key_labelled, key_written
from consumer.query.snapshot import MAX_GROUPS, IngestMetrics, PublishedState, Snapshot
from consumer.query.window import GroupResult, Span, WindowResult, key_behind
from consumer.runtime import SECOND
from consumer.settings.fields import field_text
from consumer.types import SKETCH_TYPES
from consumer.types.base import Answer, KeyResult, Output, ValuesByLabel
from consumer.web.messages import RefusalError, bad_request
from consumer.web.metrics import lag_seconds, names_of, release

# Which windows a request means.

FILTERS = ("stream", "sketch", "window")


def refuse_unknown(parameters: Mapping[str, str], known: Collection[str]) -> None:
    if any(name not in known for name in parameters):
        raise bad_request("A parameter is not known here. These are.", known)


def matching(
    views: Sequence[WindowResult], parameters: Mapping[str, str]
) -> Sequence[WindowResult]:
    """An empty filter is no filter."""
    for level in FILTERS:
        if wanted := parameters.get(level):
            choices = _choices(views, level)
            if wanted not in choices:
                message = f"There is no such {level}. Give one of the choices as {level}=."
                raise RefusalError(HTTPStatus.NOT_FOUND, message, choices)
            views = [view for view in views if names_of(view)[level] == wanted]
    return views


def only(views: Sequence[WindowResult]) -> WindowResult:
    for level in FILTERS:
        if len(choices := _choices(views, level)) > 1:
            message = f"More than one {level} fits. Give one of the choices as {level}=."
            raise bad_request(message, choices)
    if not views:
        raise RefusalError(HTTPStatus.NOT_FOUND, "There is no window to ask yet.")
    return views[0]


def _choices(views: Sequence[WindowResult], level: str) -> list[str]:
    return list(dict.fromkeys(names_of(view)[level] for view in views))


# Results as JSON documents, for the API and for `scan --json`.

Document = dict[str, Any]


def results_document(
    windows: Iterable[WindowResult],
    records: int | None,
    top: int | None = None,
    now: int | None = None,
) -> Document:
    """What the gauges say, or the `top` heaviest keys. With `now`, windows state their lag."""
    results: list[Document] = []
    for view in windows:
        heading = _heading(view, now)
        results += [heading | _result(view, group) for group in view.results(top)]
        if not view.known:
            results.append(heading | {"labels": {}})
    return {**figures(records=records), "results": results}


def answer_document(answer: Answer) -> Document:
    """Of a query's answer, a result or a key's result: every figure that is not absent."""
    members = ((each.name, getattr(answer, each.name)) for each in fields(answer))
    return {
        name: _member(value)
        for name, value in members
        if value is not None and name not in ("key", "top")
    }


def _member(value: float | ValuesByLabel) -> object:
    if isinstance(value, Mapping):
        return figures(**value)
    return value if isinstance(value, bool) else number(value)


def span_document(span: Span | None, now: int | None) -> Document:
    if span is None:
        return {}
    lag = None if now is None else lag_seconds(span, now)
    times = figures(start=span.start / SECOND, end=span.end / SECOND, lag_seconds=lag)
    document = {**times, "complete": span.complete}
    if span.gaps:
        document |= {"gaps": [reason.value for reason in span.gaps], "known": span.known}
    if backfill := span.backfill:
        left = None if backfill.time_left is None else backfill.time_left / SECOND
        document["backfill"] = figures(
            ratio=backfill.done, remaining_offsets=backfill.remaining, remaining_seconds=left
        )
    return document


def breach_documents(snapshot: Snapshot, windows: Iterable[WindowResult]) -> list[Document]:
    """The keys that are past a threshold now."""
    return [
        {
            **names_of(view),
            "labels": dict(breach.labels),
            "key": label_of(breach.key),
            "alert": breach.alert.value,
            **figures(value=breach.value, threshold=breach.threshold),
        }
        for view in windows
        if view.window == view.sketch.alerts.window
        for breach in snapshot.breaches(view)
        if breach.key is not None
    ]


def figures(**values: float | None) -> Document:
    """Leaves out what is absent, and writes whole numbers as integers."""
    return {name: number(value) for name, value in values.items() if value is not None}


def number(value: float) -> float:
    value = float(value)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def _heading(view: WindowResult, now: int | None) -> Document:
    return {
        "stream": view.stream,
        "sketch": view.sketch.name,
        "type": view.sketch.aggregator.type,
        "window": view.window,
        **span_document(view.span, now),
    }


def _result(view: WindowResult, group: GroupResult) -> Document:
    document = {
        "labels": dict(group.labels),
        **({"partial": group.partial} if view.sketch.labels else {}),
        **answer_document(group.result),
    }
    if group.result.top is not None:
        document["top"] = [_key_document(item) for item in group.result.top]
    return document


def _key_document(item: KeyResult) -> Document:
    return {"key": label_of(item.key), **answer_document(item)}


MAX_TOP = 1000

_TYPES_WITH_KEYS = [kind.type for kind in SKETCH_TYPES if kind.answers_keys]


def results(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    refuse_unknown(parameters, (*FILTERS, "top"))
    snapshot, health = published.snapshot, published.health
    windows = snapshot.windows
    views = matching(windows, parameters)
    streams = {view.stream for view in views}
    records = sum(health.records.get(stream, 0) for stream in streams) if health else None
    document = results_document(views, records, _top(parameters.get("top")), now)
    # One window of a sketch is judged, and whoever looks at another wants to know as well.
    sketches = {(view.stream, view.sketch.name) for view in views}
    judged = [view for view in windows if (view.stream, view.sketch.name) in sketches]
    return document | {"breaches": breach_documents(snapshot, judged)}


def query(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    snapshot = published.snapshot
    views = matching(snapshot.windows, parameters)
    view = only([view for view in views if view.sketch.aggregator.answers_keys] or views)
    by = {f"by.{name}": name for name in view.sketch.labels}
    refuse_unknown(parameters, (*FILTERS, "key", "label", *by))
    if ("key" in parameters) == ("label" in parameters):
        raise bad_request(
            "Give either key= (the text as records have it) or label= (a key as results show it)."
        )
    labels = {name: parameters[given] for given, name in by.items() if given in parameters}
    try:
        if "key" in parameters:
            key = key_written(parameters["key"], view.sketch, published.config.secret)
            shown = {"key": label_of(view.masker.given(key))}
        else:
            key, shown = key_labelled(parameters["label"], [view]), {}
    except NoSuchKeyError as error:
        raise bad_request(str(error)) from None
    if (clear := key_behind(key, view, snapshot.windows)) is None:
        raise bad_request("No key is shown with this label. Give the key's own text as key=.")
    answer = view.query(clear, labels)
    if answer is None:
        raise bad_request(
            f"A {view.sketch.aggregator.type} sketch keeps nothing about single keys. "
            f"Ask one of these types: {', '.join(_TYPES_WITH_KEYS)}."
        )
    figures = answer_document(answer) if view.known else {}
    return {**shown, **figures, **names_of(view), **span_document(view.span, now)}


def history(published: PublishedState, parameters: Mapping[str, str], _now: int) -> Document:
    refuse_unknown(parameters, FILTERS)
    trails = published.history
    return {
        "max_groups": MAX_GROUPS,
        "history": [
            {
                **names_of(view),
                "labels": dict(labels),
                "points": [[number(time / SECOND), number(value)] for time, value in points],
            }
            for view in matching(published.snapshot.windows, parameters)
            for labels, points in trails.of(view).items()
        ],
    }


def _top(text: str | None) -> int | None:
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_TOP):
        raise bad_request(f"top must be a whole number from 1 to {MAX_TOP}.")
    return int(text)


# One key's answers from every sketch and window on its field.


def key(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    refuse_unknown(parameters, (*FILTERS, "text", "label"))
    if ("text" in parameters) == ("label" in parameters):
        raise bad_request("Give either text= (what was typed) or label= (a key as it is shown).")
    snapshot = published.snapshot
    views = matching(snapshot.windows, {**parameters, "window": ""})
    origin = only(list({(view.stream, view.sketch.name): view for view in views}.values()))
    lookup = KeyLookup(origin, snapshot, published.config.secret)
    if not lookup.views:
        raise bad_request("No sketch of this field keeps anything about single keys.")
    try:
        if "text" in parameters:
            candidates = lookup.typed(parameters["text"])
        else:
            candidates = [lookup.labelled(parameters["label"])]
    except NoSuchKeyError as error:
        raise bad_request(str(error)) from None
    sketches = []
    for name, windows in groupby(lookup.views, lambda view: view.sketch.name):
        document: Document = {"sketch": name}
        if name in candidates[0].stored:
            keys = [each.stored[name] for each in candidates if name in each.stored]
            document |= _answers(
                snapshot, list(windows), keys, origin, parameters.get("window"), now
            )
        sketches.append(document)
    return {"key": candidates[0].label, "stream": origin.stream, "sketches": sketches}


def _answers(
    snapshot: Snapshot,
    views: Sequence[WindowResult],
    keys: Sequence[Key],
    origin: WindowResult,
    window: str | None,
    now: int,
) -> Document:
    """If it is in doubt which of the keys is meant, the highest answer holds for them all."""
    answers = {
        view.window: max((view.query(key, {}) for key in keys), key=_estimate)
        for view in views
        if view.known
    }
    own = label_of(views[0].masker.given(keys[0]))
    document = {
        # A sketch that hides nothing must not give away what is behind the origin's mask.
        "key": label_of(origin.masker.given(views[0].masker.given(keys[0]))),
        "windows": [
            {"window": view.window, **span_document(view.span, now)}
            | (answer_document(answers[view.window]) if view.known else {})
            for view in views
        ],
        "breaches": [each for each in breach_documents(snapshot, views) if each.get("key") == own],
    }
    # Asking every group is slow, so it is done for one window.
    holding = [view for view in views if _estimate(answers.get(view.window))]
    if holding and views[0].sketch.labels:
        view = next((view for view in holding if view.window == window), holding[0])
        document["groups"] = _groups(view, keys[0])
    return document


def _groups(view: WindowResult, key: Key) -> list[Document]:
    """Those that surely hold the key, with most of it first."""
    answers = [(group.labels, view.query(key, group.labels)) for group in view.results()]
    return [
        {"window": view.window, "labels": dict(labels), **answer_document(answer)}
        for labels, answer in sorted(answers, key=lambda pair: -_estimate(pair[1]))
        if answer and answer.lower_bound
    ]


def _estimate(answer: Answer) -> float:
    return getattr(answer, "estimate", 0)


# What there is to ask for, and how the reading of it goes.


def status(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    refuse_unknown(parameters, ())
    views, health, config = published.snapshot.windows, published.health, published.config
    return {
        "version": release(),
        **figures(interval_seconds=config.state.interval / SECOND),
        "streams": [
            {
                "name": stream.name,
                "topics": list(stream.topics),
                **figures(lateness_seconds=stream.lateness / SECOND),
                **(_ingestion(stream, health) if health else {}),
                "sketches": [
                    {**_sketch(sketch), "windows": _windows(views, stream, sketch, now)}
                    | ({"skipped": _skipped(stream, sketch, health)} if health else {})
                    for sketch in stream.sketches
                ],
            }
            for stream in config.streams
        ],
    }


def _ingestion(stream: StreamSpec, health: IngestMetrics) -> Document:
    return {
        "records": health.records.get(stream.name, 0),
        "lag_records": sum(lag for (topic, _), lag in health.lag.items() if stream.reads(topic)),
        "missing_topics": [topic for name, topic in health.missing_topics if name == stream.name],
    }


def _sketch(sketch: SketchSpec) -> Document:
    spec = sketch.aggregator
    return {
        "name": sketch.name,
        "type": spec.type,
        "by": list(sketch.labels),
        "weighted": sketch.selection.weight is not None,
        "redacted": sketch.selection.redact,
        **figures(**{f"{name}_seconds": each / SECOND for name, each in spec.durations.items()}),
        **_fields(sketch.selection),
        "question": spec.question,
        "subject": spec.subject,
        "answers_keys": spec.answers_keys,
        "tiles": _tiles(spec.outputs),
        "key_tiles": _tiles(spec.key_outputs) if spec.key_result else None,
    }


def _fields(selection: Selection) -> Document:
    """Of `where` only the fields are given, as its values may be private."""
    named = {"field": selection.key, "of": selection.partner, "weight": selection.weight}
    return {
        **{name: field_text(field) for name, field in named.items() if field is not None},
        **figures(prefix=selection.prefix, prefix6=selection.prefix6),
        "where": list(dict.fromkeys(field_text(each.field) for each in selection.where)),
    }


def _tiles(outputs: Sequence[Output]) -> list[Document]:
    return [
        {"member": each.name, **each.tile._asdict(), "label": each.label}
        for each in outputs
        if each.tile
    ]


def _windows(
    views: Sequence[WindowResult], stream: StreamSpec, sketch: SketchSpec, now: int
) -> list[Document]:
    return [
        {"name": view.window, **span_document(view.span, now)}
        for view in views
        if (view.stream, view.sketch.name) == (stream.name, sketch.name)
    ]


def _skipped(stream: StreamSpec, sketch: SketchSpec, health: IngestMetrics) -> dict[str, int]:
    return {
        str(reason): count
        for (*place, reason), count in health.skipped.items()
        if count and place == [stream.name, sketch.name]
    }
