"""The JSON API: a function for each path, listed in `ENDPOINTS`, which returns a document.

Each function reads the published snapshot once, so that its answer is of one moment.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from http import HTTPStatus
from itertools import groupby

from tornado.web import HTTPError

from consumer.keys import Key, key_of, label_of
from consumer.metric import WindowId
from consumer.query.alerts import command
from consumer.query.lookup import Meaning, NoSuchKeyError, Spelling, meanings_in
from consumer.query.snapshot import MAX_GROUPS, PublishedState, Snapshot
from consumer.query.window import WindowResult
from consumer.runtime import SECOND
from consumer.types import SKETCH_TYPES
from consumer.types.base import Answer
from consumer.web.documents import (
    Document,
    alert_document,
    answer_document,
    breach_documents,
    json_number,
    numbers,
    result_documents,
    span_document,
    status_document,
    topic_documents,
)

MAX_TOP = 1000

_FILTERS = WindowId._fields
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


def results(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    """Answers /api/v1/results with the gauges' values, as an iterator since they may be many."""
    _refuse_unknown(parameters, (*_FILTERS, "top"))
    snapshot, metrics = published.snapshot, published.metrics
    windows = _matching(snapshot.windows, parameters)
    streams = {window.stream for window in windows}
    records = sum(metrics.records.get(stream, 0) for stream in streams) if metrics else None
    return {
        **numbers(records=records),
        "results": result_documents(windows, _top(parameters.get("top")), now),
        "breaches": breach_documents(snapshot, windows),
    }


def _top(text: str | None) -> int | None:
    """Returns the number in the parameter `top`, or None if it is not given."""
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_TOP):
        raise bad_request(f"top must be a whole number from 1 to {MAX_TOP}.")
    return int(text)


def query(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    """Returns one window's answer for one key, whether or not that key is exported."""
    snapshot = published.snapshot
    windows = _matching(snapshot.windows, parameters)
    window = _only(
        [window for window in windows if window.sketch.aggregator.answers_keys] or windows
    )
    by = {f"by.{name}": name for name in window.sketch.labels}
    _refuse_unknown(parameters, (*_FILTERS, "key", "label", *by))
    if ("key" in parameters) == ("label" in parameters):
        raise bad_request(
            "Give either key= (the text as records have it) or label= (a key as results show it)."
        )
    labels = {name: parameters[given] for given, name in by.items() if given in parameters}
    secret = published.config.secret
    # A Bloom filter names no keys, so a mask is traced through the stream's other sketches too.
    others = [other for other in snapshot.windows if other.stream == window.stream]
    [meaning] = _meanings(parameters, window, [window, *others], secret)
    if (stored := meaning.key_in(window.sketch, secret)) is None:
        raise bad_request("No key is shown with this label. Give the key's own text as key=.")
    shown = {"key": meaning.label} if "key" in parameters else {}
    answer = window.query(stored, labels)
    if answer is None:
        raise bad_request(
            f"A {window.sketch.aggregator.type} sketch keeps nothing about single keys. "
            f"Ask one of these types: {', '.join(_TYPES_WITH_KEYS)}."
        )
    values = answer_document(answer) if window.known else {}
    values |= numbers(sampled_ratio=window.sampled_ratio(labels))
    return {**shown, **values, **window.place.labels, **span_document(window.span, now)}


def key(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    """Returns one key's answers from every sketch and window that counts the same field."""
    _refuse_unknown(parameters, (*_FILTERS, "text", "label"))
    if ("text" in parameters) == ("label" in parameters):
        raise bad_request("Give either text= (what was typed) or label= (a key as it is shown).")
    snapshot = published.snapshot
    windows = _matching(snapshot.windows, {**parameters, "window": ""})
    one_of_each_sketch = {(window.stream, window.sketch.name): window for window in windows}
    origin = _only(list(one_of_each_sketch.values()))
    windows = [
        window
        for window in snapshot.windows
        if (window.stream, window.sketch.selection.key)
        == (origin.stream, origin.sketch.selection.key)
        and window.sketch.aggregator.answers_keys
    ]
    if not windows:
        raise bad_request("No sketch of this field keeps anything about single keys.")
    secret = published.config.secret
    found = _meanings(parameters, origin, windows, secret)
    sketches = []
    for name, group in groupby(windows, lambda window: window.sketch.name):
        own = list(group)
        document: Document = {"sketch": name}
        keys = [meaning.key_in(own[0].sketch, secret) for meaning in found]
        if keys[0] is not None:
            known = [each for each in keys if each is not None]
            document |= _answers(snapshot, own, known, origin, parameters.get("window"), now)
        else:
            document["unanswered"] = "label_only" if found[0].clear is None else "no_address"
        sketches.append(document)
    label, times = found[0].fullest_label, _time_range(snapshot, origin, parameters.get("window"))
    explain = command(published.flags, origin.place, times, label, {})
    return {"key": label, "stream": origin.stream, "sketches": sketches, "explain": explain}


def _time_range(snapshot: Snapshot, origin: WindowResult, name: str | None) -> range:
    """Returns the time range of the stream's window called `name`, preferring `origin`'s sketch."""
    named = [each for each in snapshot.windows if (each.stream, each.name) == (origin.stream, name)]
    span = max(named, key=lambda window: window.sketch is origin.sketch, default=origin).span
    assert span is not None
    return range(span.start, span.end + SECOND)


def _meanings(
    parameters: Mapping[str, str],
    origin: WindowResult,
    windows: Sequence[WindowResult],
    secret: bytes | None,
) -> list[Meaning]:
    """Returns the keys that a request may mean by its one `key`, `label` or `text` parameter."""
    spellings: dict[str, Spelling] = {"key": "record", "label": "label", "text": "either"}
    [name] = spellings.keys() & parameters.keys()
    try:
        return meanings_in(parameters[name], spellings[name], origin, windows, secret)
    except NoSuchKeyError as error:
        raise bad_request(str(error)) from None


def _answers(
    snapshot: Snapshot,
    windows: Sequence[WindowResult],
    keys: Sequence[Key],
    origin: WindowResult,
    chosen: str | None,
    now: int,
) -> Document:
    """Returns one sketch's section of a key lookup: each window's answer, and the key's alerts.

    If it is in doubt which of `keys` is meant, the highest answer holds for them all. The `by`
    groups that hold the key are listed for one window, which is `chosen` if that has any of it.
    """
    answers = {
        window.name: max((window.query(key, {}) for key in keys), key=_estimate)
        for window in windows
        if window.known
    }
    own = label_of(windows[0].masker.given(keys[0]))
    # A sketch that hides nothing must not give away what is behind the origin's mask.
    shown = {"key": label_of(origin.masker.given(windows[0].masker.given(keys[0])))}
    past = snapshot.shares.get((origin.stream, windows[0].sketch.name))
    usual = numbers(usual_share=past.usual_level(key_of(own)) if past else None)
    document: Document = {
        **shown,
        "windows": [
            {"window": window.name, **span_document(window.span, now), **usual}
            | (answer_document(answers[window.name]) if window.known else {})
            | numbers(sampled_ratio=window.sampled_ratio({}))
            for window in windows
        ],
        "breaches": [
            each | shown for each in breach_documents(snapshot, windows) if each["key"] == own
        ],
    }
    # Asking every group is slow, so it is done for one window.
    holding = [window for window in windows if _estimate(answers.get(window.name))]
    if holding and windows[0].sketch.labels:
        window = next((window for window in holding if window.name == chosen), holding[0])
        document["groups"] = _groups(window, keys[0])
    return document


def _groups(window: WindowResult, key: Key) -> list[Document]:
    """Breaks a key's value down by the `by` labels that surely have the key, largest first."""
    answers = [(group.labels, window.query(key, group.labels)) for group in window.results()]
    return [
        {"window": window.name, "labels": dict(labels), **answer_document(answer)}
        | numbers(sampled_ratio=window.sampled_ratio(labels))
        for labels, answer in sorted(answers, key=lambda pair: -_estimate(pair[1]))
        if answer and answer.lower_bound
    ]


def _estimate(answer: Answer) -> float:
    """Returns an answer's estimate, or 0 if it has none, as a Bloom filter's does not."""
    return getattr(answer, "estimate", 0)


def history(published: PublishedState, parameters: Mapping[str, str], _now: int) -> Document:
    """Returns the recent values that the page charts."""
    _refuse_unknown(parameters, _FILTERS)
    recent = published.history
    return {
        "max_groups": MAX_GROUPS,
        "history": [
            {
                **window.place.labels,
                "labels": dict(labels),
                "points": [
                    [json_number(time / SECOND), json_number(value)] for time, value in points
                ],
            }
            for window in _matching(published.snapshot.windows, parameters)
            for labels, points in recent.of(window).items()
        ],
    }


def alerts(published: PublishedState, parameters: Mapping[str, str], _now: int) -> Document:
    """Returns the current alerts, most urgent first, and the sketches still learning the usual."""
    _refuse_unknown(parameters, ())
    snapshot = published.snapshot
    breaches = sorted(
        snapshot.breaches(), key=lambda each: (not each.is_firing, each.alert.severity, -each.since)
    )
    windows = {window.place: window for window in snapshot.windows}
    return {
        "alerts": [
            alert_document(each, windows.get(each.place), published.flags) for each in breaches
        ],
        "learning": [each._asdict() for each in snapshot.learning],
    }


def topics(published: PublishedState, parameters: Mapping[str, str], _now: int) -> Document:
    """Returns each topic's rate, skew and hottest key, in the order of `sketchwatch top`."""
    _refuse_unknown(parameters, ())
    return {"topics": topic_documents(published.snapshot)}


def status(published: PublishedState, parameters: Mapping[str, str], now: int) -> Document:
    """Returns the streams, sketches and windows that exist, and how reading them goes."""
    _refuse_unknown(parameters, ())
    return status_document(published, now)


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
    windows: Sequence[WindowResult], parameters: Mapping[str, str]
) -> Sequence[WindowResult]:
    """Returns the windows that fit the request's `stream`, `sketch` and `window`, where given."""
    for level in _FILTERS:
        if wanted := parameters.get(level):
            choices = _choices(windows, level)
            if wanted not in choices:
                message = f"There is no such {level}. Give one of the choices as {level}=."
                raise ApiError(HTTPStatus.NOT_FOUND, message, choices)
            windows = [window for window in windows if getattr(window.place, level) == wanted]
    return windows


def _only(windows: Sequence[WindowResult]) -> WindowResult:
    """Returns the one window, or raises ApiError with the choices that would narrow them down."""
    for level in _FILTERS:
        if len(choices := _choices(windows, level)) > 1:
            message = f"More than one {level} fits. Give one of the choices as {level}=."
            raise bad_request(message, choices)
    if not windows:
        raise ApiError(HTTPStatus.NOT_FOUND, "There is no window to ask yet.")
    return windows[0]


def _choices(windows: Sequence[WindowResult], level: str) -> list[str]:
    """Returns the names of these windows' streams, sketches or windows, as `level` says."""
    return list(dict.fromkeys(getattr(window.place, level) for window in windows))
