"""What kind of thing a field holds, judged by its name and by a sample of its values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np

from consumer.columns.column import Column
from consumer.columns.patterns import group_names
from consumer.columns.steps import apply, networks_of, wrappers
from consumer.columns.times import written_time
from consumer.config.specs import Config, StreamSpec
from consumer.extract.extractor import Extractor, patiently
from consumer.extract.paths import stream_paths
from consumer.extract.table import Table, decoders_for
from consumer.fields import Call, Each, Field, FieldPath, Lookup, Step
from consumer.keys import private_kinds
from consumer.records import Batch, PickedBatch
from consumer.settings.fields import paths_of
from consumer.survey.encoding import is_text

FEW = 50
"""So many values make good groups."""

_LOOKED_AT = 200
_LONG_TEXT = 60
_SAYS_NOTHING = re.compile(
    r"value|payload|after|before|string|int|long|double|(string|int|double|bool|bytes)Value"
)
_NEEDS_ITS_PARENT = ("id", "name", "code", "number", "key", "address")


def _ending(words: str) -> re.Pattern[str]:
    """For names that end in one of these words, or in the id of such a thing."""
    return re.compile(rf"(?:^|_)(?:{words})s?(?:_?(?:id|number|num|no|hash|value)|_?\d)?$")


_PASSWORD = _ending("password|passwd|pwd|passphrase|secret|pin|otp|cvv|cvc|private_key|secret_key")
_PRIVATE = _ending(
    "token|jwt|authorization|auth|cookie|credential|session|sid|api_?key|access_key|signature"
    "|e_?mail|mail|phone|telephone|mobile|msisdn|imei|imsi|ssn|social_security|passport|tax_id"
    "|national_id|licen[cs]e|iban|card|pan|account_number|dob|birth|birthday|birth_?date|salary"
    "|(?:first|last|middle|full|given|family|display|real|customer|patient|contact)_?name|surname"
    "|address|address_line|street|zip|zip_?code|post_?code|postal_code|lat|latitude|lon|lng|longitude"
)
_IP = re.compile(r"(?:^|_)(?:ip|addr|address)(?:_|$)")
_TIME = _ending("time|timestamp|ts|at|date|ms|us|ns|nano|millis|created|updated")
_ID = _ending("id|uuid|key|port|code|status|level|version|offset|partition|number|seq|lsn|pos")
ENTITY = _ending(
    "user|user_?name|customer|client|account|tenant|org|organi[sz]ation|device|member|player"
    "|merchant|shop|seller|visitor|actor|caller|sender|email|api_?key"
)
DURATION = _ending("ms|millis|micros|nanos|us|ns|sec|second|latency|duration|elapsed|took|time")
SIZE = _ending("byte|bytes_sent|bytes_out|bytes_in|size|length")
AMOUNT = _ending("amount|total|price|cost|cent|quantity|qty")

_URL = re.compile(rb"/|https?://")
_PHONE = re.compile(rb"\(?\d{3}\)?[ -]\d{3}-\d{4}")
_ACCOUNT = re.compile(rb"\d{3}-\d\d-\d{4}|[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7} ?[A-Z0-9]{0,3}")
_FULL_NAME = re.compile(r"[^\W\da-z][^\W\dA-Z]+( [^\W\da-z][^\W\d]+){1,2}")


class Kind(Enum):
    """The values are how `init` words them."""

    PASSWORD = "looks secret"
    PRIVATE = "looks personal or secret"
    CONSTANT = "one value"
    FLAG = "true or false"
    TIME = "times"
    ADDRESS = "IP addresses"
    PATH = "URL paths"
    NUMBER = "numbers"
    CATEGORY = "few values"
    ID = "values that repeat"
    UNIQUE = "values that hardly repeat"
    TEXT = "long text"
    BINARY = "binary data"


def name_of(field: Field) -> str:
    """As a person would call it: value.user.id is user_id, and so is [key=user.id].value."""
    path = next(paths_of(field))
    steps = (step.text if isinstance(step, Lookup) else step for step in path.steps)
    names = [step for step in steps if isinstance(step, str) and not _SAYS_NOTHING.fullmatch(step)]
    name = "_".join(names[-2:] if names and names[-1] in _NEEDS_ITS_PARENT else names[-1:])
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return "_".join(re.findall("[a-z0-9]+", words)) or path.root


class Profile:
    def __init__(self, field: Field, column: Column) -> None:
        self.field, self.column, self.name = field, column, name_of(field)
        self.counts: Counter[bytes] = Counter(column.keys.drop_null().tolist())
        self.present = self.counts.total() / max(int(np.count_nonzero(column.faults == 0)), 1)
        """Of the records that could be read, or of the elements of its list."""
        places = np.flatnonzero(~column.keyed.absent)
        places = places[:: len(places) // _LOOKED_AT + 1].tolist()
        self._values = [column.objects[at] for at in places]
        self._texts: list[bytes] = column.keys.take(np.array(places, np.intp)).tolist()

    @property
    def distinct(self) -> int:
        return len(self.counts)

    @property
    def most(self) -> int:
        """How often the most common value occurs."""
        return max(self.counts.values(), default=0)

    @property
    def is_private(self) -> bool:
        return self.kind in (Kind.PASSWORD, Kind.PRIVATE)

    def is_named(self, *patterns: re.Pattern[str]) -> bool:
        return any(pattern.search(self.name) for pattern in patterns)

    @cached_property
    def kind(self) -> Kind:
        if self._values and all(type(value) is bool for value in self._values):
            return Kind.FLAG
        if self.is_named(_PASSWORD):
            return Kind.PASSWORD
        if self.address_steps is not None:
            return Kind.ADDRESS
        is_path = _share(_URL.match, self._texts) > 0.9
        if self.is_named(_PRIVATE) or (not is_path and self._looks_private()):
            return Kind.PRIVATE
        if is_path:
            return Kind.PATH
        if self.distinct <= 1:
            return Kind.CONSTANT
        if _share(self._is_time, self._values) > 0.9:
            return Kind.TIME
        if self._is_measured():
            return Kind.NUMBER
        if _share(is_text, self._texts) < 0.5:
            return Kind.BINARY
        if _share(lambda text: len(text) > _LONG_TEXT or text.count(b" ") > 3, self._texts) > 0.5:
            return Kind.TEXT
        if self.distinct <= min(FEW, self.counts.total() / 3):
            return Kind.CATEGORY
        return Kind.UNIQUE if self.distinct > 0.9 * self.counts.total() else Kind.ID

    @cached_property
    def address_steps(self) -> tuple[Step, ...] | None:
        """What makes IP addresses of the values. None if they are something else."""
        texts = [text for text in self._texts if text not in (b"", b"-")]
        if texts and not networks_of(Column.of(texts), None, None).absent.any():
            return ()
        firsts = [text.partition(b",")[0].strip() for text in texts]
        column = Column.of(
            firsts
            if self.is_named(_IP) and not all(map(is_text, texts))
            else [first.decode(errors="replace") for first in firsts]
        )
        if not texts or apply(Call("address"), column).absent.mean() > 0.05:
            return None
        has_lists = firsts != texts and all(map(is_text, texts))
        return (Call("split", (",",)), 0, Call("address")) if has_lists else (Call("address"),)

    def _is_time(self, value: Any) -> bool:
        time = written_time(value)
        if isinstance(time, datetime):
            return True
        return time is not None and time >= 10**9 and self.is_named(_TIME)

    def _is_measured(self) -> bool:
        """Whole numbers may as well be ids or codes, which only their name or spread can tell."""
        numbers = self.column.numbers[np.isfinite(self.column.numbers)]
        if len(numbers) < 0.99 * (self.counts.total() - self.counts[b"-"]) or not len(numbers):
            return False
        if self.is_named(_ID, ENTITY) or next(paths_of(self.field)).root == "key":
            return False
        has_fractions = any(type(value) in (float, Decimal) for value in self._values)
        return self.is_named(DURATION, SIZE, AMOUNT) or has_fractions or self.distinct > FEW

    def _looks_private(self) -> bool:
        def is_private(text: bytes) -> bool:
            return bool(
                private_kinds(text[:1000]) - {"card"}
                or _PHONE.fullmatch(text)
                or _ACCOUNT.fullmatch(text)
            )

        names = (text.decode(errors="replace") for text in self._texts)
        is_person = self.name.endswith("name") and _share(_FULL_NAME.fullmatch, list(names)) > 0.5
        # One number in ten passes for a card by chance.
        return (
            is_person
            or _share(is_private, self._texts) > 0.1
            or _share(lambda text: "card" in private_kinds(text[:1000]), self._texts) > 0.5
        )


def _share(test: Callable[[Any], object], values: Sequence[Any]) -> float:
    return sum(bool(test(value)) for value in values) / max(len(values), 1)


# Finds every field of some records, with no schema to go by.

SAMPLE_RECORDS = 2000
SAMPLE_BYTES = 4 * 2**20
"""Decoded whole, records take many times their size."""

_MAX_PIECES = 8
_MAX_FIELDS = 300
_MAX_DEPTH = 16
_MAX_ELEMENTS = 10_000
_NAME = re.compile(r"(?!.*\d{4})(?!\d)[\w$@#][\w .:/-]{0,59}")


class Sample:
    """Raises UnavailableError if the Schema Registry does not answer."""

    def __init__(self, stream: StreamSpec, config: Config, batch: Batch) -> None:
        self._stream, self._config = stream, config
        self._extractor = Extractor(stream, config)
        *_, (_, stop) = islice(self._extractor.pieces(batch), _MAX_PIECES)  # they may unpack
        self._batch = PickedBatch(batch, range(stop))
        used = {path.root: path.until(wrappers(path)) for path in reversed(stream_paths(stream))}
        self._key = used.get("key", FieldPath("key"))
        self._value = used.get("value", FieldPath("value"))

    @cached_property
    def fields(self) -> list[FieldPath]:
        """Those that hold single values."""
        table = self.table([])
        if self._stream.pattern:
            values = [self._value.then(name) for name in group_names(self._stream.pattern) if name]
        else:
            values = list(islice(_leaves(self._value, _objects(table, self._value)), _MAX_FIELDS))
        keys = islice(_leaves(self._key, _objects(table, self._key)), _MAX_FIELDS)
        headers = _names([dict(each or ()) for each in self._batch.headers])
        return [*values, *keys, *(FieldPath("header", (n,)) for n in headers if n[:2] != "__")]

    def table(self, paths: Iterable[FieldPath]) -> Table:
        """It can give these paths, and those of the stream's sketches."""
        stream, extractor = self._stream, self._extractor
        wanted = [self._key, self._value, *stream_paths(stream), *paths]
        decoders = decoders_for(wanted, stream, self._config, extractor.decoders)
        table, _ = extractor.tabulate(self._batch, decoders)
        for path in decoders:
            patiently(partial(table.column, path))
        return table


def _objects(table: Table, path: FieldPath) -> Sequence[Any]:
    return table.column(path).objects


def _leaves(path: FieldPath, values: Sequence[Any]) -> Iterator[FieldPath]:
    values = [value for value in values if value is not None]
    if not values or len(path.steps) > _MAX_DEPTH:
        return

    def most(found: list[Any]) -> list[Any]:
        return found if 2 * len(found) > len(values) else []

    if objects := most([value for value in values if type(value) is dict]):
        names = _names(objects)
        for name in names:
            if name != "schema" or "payload" not in names:  # Kafka Connect's envelope
                yield from _leaves(path.then(name), [each.get(name) for each in objects])
    elif lists := most([value for value in values if type(value) is list]):
        yield from _within_lists(path, lists)
    elif documents := most(list(filter(None, map(_document, values)))):
        yield from _leaves(path.then(Call("json")), documents)
    else:
        yield path


def _within_lists(path: FieldPath, lists: list[list[Any]]) -> Iterator[FieldPath]:
    elements = list(islice(chain.from_iterable(lists), _MAX_ELEMENTS))
    for member in ("key", "name"):
        if elements and all(_is_attribute(each, member) for each in elements):
            maps = [
                {e[member]: e["value"] for e in some if _is_attribute(e, member)} for some in lists
            ]
            for name in _names(maps):
                values = [each.get(name) for each in maps]
                yield from _leaves(path.then(Lookup(member, name), "value"), values)
            return
    yield from _leaves(path.then(Each.ELEMENT), elements)


def _is_attribute(element: Any, member: str) -> bool:
    """As OpenTelemetry writes them: {key: NAME, value: …}."""
    return type(element) is dict and type(element.get(member)) is str and "value" in element


def _document(value: Any) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value, str | bytes) and value[:1] in ("{", b"{"):
            return msgspec.json.decode(value)
    return None


def _names(objects: Sequence[dict[Any, Any]]) -> list[str]:
    """Those that read as names of fields. The names in a map are data, and may be private."""
    counts = Counter(chain.from_iterable(objects))
    is_map = len(counts) > 10 + 3 * max(map(len, objects), default=0)
    least = len(objects) / (2 if is_map else 100)
    return [
        name
        for name, count in counts.items()
        if count > least and type(name) is str and _NAME.fullmatch(name) and not private_kinds(name)
    ]


# Keeps a redacted value from showing through another field that holds a copy of it.

Texts = Callable[[Field], Iterable[bytes]]
"""The values that a field has in a sample."""


def sources(field: Field) -> list[Field]:
    """The field's paths, and what their steps work on."""
    return [
        path.until(stop)
        for path in paths_of(field)
        for stop in (*(at for at, _ in path.calls if at >= wrappers(path)), len(path.steps))
    ]


class Secrets:
    """The clear texts of redacted fields in some samples."""

    def __init__(self) -> None:
        self._texts: set[bytes] = set()

    def add(self, redacted: Iterable[Field], texts_of: Texts) -> None:
        fields = (source for field in redacted for source in sources(field))
        self._texts.update(text.lower() for field in fields for text in texts_of(field) if text)

    def named_in(self, path: FieldPath) -> bool:
        """In a map, the name of a member can be one."""
        names = (step.text if isinstance(step, Lookup) else step for step in path.steps)
        return any(isinstance(n, str) and n.encode().lower() in self._texts for n in names)

    def told_by(self, field: Field, text: bytes, texts_of: Texts) -> bool:
        """Steps can turn a copy of a redacted value into text that no longer looks like it."""
        before_steps = set(sources(field)).difference(paths_of(field))
        texts = [text, *(each for source in before_steps for each in texts_of(source))]
        together = b"\0".join(texts).lower()
        return any(clear in together for clear in self._texts)
