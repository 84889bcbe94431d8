"""Judges what one field of a sample holds, by its name and its values."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from enum import Enum
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from consumer.columns.column import Column
from consumer.columns.steps import apply, networks_of
from consumer.columns.times import written_time
from consumer.fields import Call, Each, Field, FieldPath, Lookup, Step, paths_of
from consumer.masking import PASSWORD_NAME, private_kinds, words_of
from consumer.survey.encoding import is_text

FEW = 50
"""A field with up to this many distinct values makes a good `by` label."""


def ending_in(words: str) -> re.Pattern[str]:
    """Returns a pattern for names that end in one of these words, or in the id of such a thing."""
    return re.compile(rf"(?:^|_)(?:{words})s?(?:_?(?:id|number|num|no|hash|value)|_?\d)?$")


_SECRET = ending_in("password|secret|pin|otp|cvv|cvc")
_PRIVATE = ending_in(
    "token|jwt|authorization|auth|cookie|credential|session|sid|api_?key|access_key|signature"
    "|e_?mail|mail|phone|telephone|mobile|msisdn|imei|imsi|ssn|social_security|passport|tax_id"
    "|national_id|licen[cs]e|iban|card|pan|account_number|dob|birth|birthday|birth_?date|salary"
    "|(?:first|last|middle|full|given|family|display|real|customer|patient|contact)_?name|surname"
    "|address|address_line|street|zip|zip_?code|post_?code|postal_code|lat|latitude|lon|lng|longitude"
)
_IP = re.compile(r"addr|(?:^|_)ip")
_TIME = ending_in("time|timestamp|ts|at|date|ms|us|ns|nano|millis|created|updated")
_ID = ending_in("id|uuid|key|port|code|status|level|version|offset|partition|number|seq|lsn|pos")
_ACTORS = (
    "user|customer|cust|client|account|acct|tenant|org|organi[sz]ation|company|workspace|team"
    "|project|partner|merchant|shop|store|seller|vendor|buyer|subscriber|publisher|advertiser"
    "|member|player|driver|visitor|author|owner|actor|caller|sender|principal|login|email|api_?key"
    "|device|sensor|vehicle|app|application|service|site|namespace|consumer|producer"
)
ENTITY = ending_in(f"(?:{_ACTORS})(?:_?(?:name|slug|key|uuid|guid|code|ref))?|^uid|^sub")
"""A field with such a name says who sent a record, or on whose behalf."""
DURATION = ending_in(
    "ms|msec|millis|millisecond|micros|nanos|us|ns|s|sec|second|latency|duration|dur|elapsed|took"
    "|time|time_taken|rt|rtt|ttfb|delay|lag"
)
_NO_LATENCY = re.compile("uptime|timeout|ttl|interval|expir|retention|retry|(?:^|_)(?:age|per)_")
SIZE = ending_in("byte|bytes_sent|bytes_out|octet|bytes_in|size|length")
AMOUNT = ending_in("amount|total|price|cost|cent|quantity|qty")
_SAYS_NOTHING = re.compile(
    r"value|payload|after|before|string|int|long|double|(string|int|double|bool|bytes)Value"
    r"|\$\w+"
)
_NEEDS_ITS_PARENT = ("id", "name", "code", "number", "key", "address", "ip", "port")

_VALUES_LOOKED_AT = 200
_LONG_TEXT = 60
_URL = re.compile(rb"(?:[A-Z]+ )?/|https?://")
_WITH_UNIT = r"(?:[\d.]+ ?(?:(?:[num]|µ|μ)?s|[mh](?=\d)))+|PT[\d.HM]+S".encode()
_SHORT_BASE64 = re.compile(rb"(?:[A-Za-z0-9+/]{4}){0,2}[A-Za-z0-9+/]{2}[\w+/=]=")
_PERSONAL_NUMBER = re.compile(  # a North American phone, a social security number or an IBAN
    rb"\(?\d{3}\)?[ -]\d{3}-\d{4}|\d{3}-\d\d-\d{4}"
    rb"|[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7} ?[A-Z0-9]{0,3}"
)
_FULL_NAME = re.compile(r"[^\W\da-z][^\W\dA-Z]+( [^\W\da-z][^\W\d]+){1,2}")
# These are the branches of a union in Avro's JSON, OpenTelemetry's AnyValue, and MongoDB's types.
_WRAPPER = re.compile(r"(string|int|long|float|double|boolean|bool|bytes)(Value)?|\$\w+")


def name_of(field: Field) -> str:
    """Returns what a person would call a field: `value.user.id` is `user_id`."""
    path = next(paths_of(field))
    names = [name for name in names_in(path) if not _SAYS_NOTHING.fullmatch(name)]
    name = "_".join(names[-2:] if names and names[-1] in _NEEDS_ITS_PARENT else names[-1:])
    return words_of(name) or path.root


def names_in(path: FieldPath) -> list[str]:
    """Returns the names along a field's path, without its list indexes and transforms."""
    steps = (step.text if isinstance(step, Lookup) else step for step in path.steps)
    return [step for step in steps if isinstance(step, str)]


class Kind(Enum):
    """A kind says what a field holds. Its value is how `init` describes the field."""

    PASSWORD = "looks secret"
    PRIVATE = "looks personal or secret"
    CONSTANT = "one value"
    FLAG = "true or false"
    TIME = "times, which as the stream's `time` give a `delay`"
    ADDRESS = "IP addresses"
    PATH = "URL paths"
    NUMBER = "numbers"
    CATEGORY = "few values"
    ID = "values that repeat"
    UNIQUE = "values that hardly repeat"
    TEXT = "long text"
    BINARY = "binary data"
    BASE64 = "base64, which `| base64 | decimal(SCALE)` reads if it holds decimals"


Wanted = Literal["key", "number", "address"]


class Conversion(NamedTuple):
    """A conversion describes some values, and has the steps that make them fit to be counted."""

    description: str
    steps: tuple[Step, ...]


_WITH_PORTS = Conversion("addresses with ports", (Call("address"),))
_FROM_TEXT_TO_NUMBER = {
    rb"-?[\d.]+(?:, [-\d.]+)+": Conversion(
        "lists of numbers", (Call("split", (",",)), Each.ELEMENT)
    ),
    rb"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?": Conversion(
        "numbers with commas, perhaps between thousands", (Call("replace", (",", "")),)
    ),
    rb"-?\d+,\d+": Conversion("numbers with a decimal comma", (Call("replace", (",", ".")),)),
    _WITH_UNIT: Conversion("durations with a unit", (Call("duration"),)),
    rb"(?![-+]?[\d.]+\Z)[^\w.]{0,3}\d[\d.]* ?[^\d\s=]{0,5}": Conversion(
        "numbers with a unit or other text (make sure that it is always the same unit)",
        (Call("match", ("-?[0-9.]+",)),),
    ),
    rb"(?=.*[A-Z=])(?![A-Z]?(?:[a-z]+|[A-Z]+)\Z)"  # not a word such as None
    rb"(?:[\w+/]{4})*(?:[\w+/]{4}|[\w+/]{3}=|[\w+/]{2}==)": Conversion(
        "base64, as Debezium writes decimals (put their scale for the 2)",
        (Call("base64"), Call("decimal", (2,))),
    ),
}


class Profile:
    """A profile judges what one field holds, by its name and by its values in a sample."""

    def __init__(self, field: Field, column: Column) -> None:
        self.field, self.column, self.name = field, column, name_of(field)
        self.counts: Counter[bytes] = Counter(column.keys.drop_null().tolist())
        self.distinct = len(self.counts)
        self.most = max(self.counts.values(), default=0)
        """This is how often the most common value occurs."""
        self.present = self.counts.total() / max(int(np.count_nonzero(column.faults == 0)), 1)
        """This is the share of the readable records, or of a list's elements, that have a value."""
        places = np.flatnonzero(~column.keyed.absent)
        places = places[:: len(places) // _VALUES_LOOKED_AT + 1]
        self.values = [column.objects[at] for at in places.tolist()]
        """These are some of the values, taken evenly from the sample."""
        self._texts: list[bytes] = column.keys.take(places).tolist()

    @property
    def is_private(self) -> bool:
        return self.kind in (Kind.PASSWORD, Kind.PRIVATE)

    def is_named(self, *patterns: re.Pattern[str]) -> bool:
        return any(pattern.search(self.name) for pattern in patterns)

    @property
    def is_duration(self) -> bool:
        """Tells whether the field says how long something took, if it holds numbers."""
        has_unit = Call("duration") in next(paths_of(self.field)).steps
        return (has_unit or self.is_named(DURATION)) and not self.is_named(_NO_LATENCY)

    @cached_property
    def kind(self) -> Kind:
        """Classifies what the field holds. Private kinds are tried early, so none is missed."""
        if self.counts and self.counts.keys() <= {b"true", b"false"}:
            return Kind.FLAG
        if self.is_named(PASSWORD_NAME, _SECRET):
            return Kind.PASSWORD
        if self.addresses:
            return Kind.ADDRESS
        is_path = _share(_URL.match, self._texts) > 0.9
        if self.is_named(_PRIVATE) or (not is_path and self._looks_private()):
            return Kind.PRIVATE
        if is_path:
            return Kind.PATH
        if self.distinct <= 1:
            return Kind.CONSTANT
        if _share(self._is_time, self.values) > 0.9:
            return Kind.TIME
        if self._is_measurement():
            return Kind.NUMBER
        if _share(_SHORT_BASE64.fullmatch, self._texts) > 0.2 and not self.is_named(ENTITY):
            return Kind.BASE64
        if _share(is_text, self._texts) < 0.5:
            return Kind.BINARY
        if _share(lambda text: len(text) > _LONG_TEXT or text.count(b" ") > 3, self._texts) > 0.5:
            return Kind.TEXT
        if self.distinct <= min(FEW, self.counts.total() / 3):
            return Kind.CATEGORY
        return Kind.UNIQUE if self.distinct > 0.9 * self.counts.total() else Kind.ID

    @cached_property
    def addresses(self) -> Conversion | None:
        """Returns how to read the field's values as IP addresses, or None if they hold none."""
        return self._to_addresses(0.95, may_be_packed=self.is_named(_IP))

    def conversion(self, wanted: Wanted) -> Conversion | None:
        """Returns the transforms that make most values a usable key, number or address, if any."""
        if wanted != "number":
            may_be_packed = wanted == "address" or self.is_named(_IP)
            if addresses := self._to_addresses(0.5, may_be_packed=may_be_packed):
                # An address with its port is a good key as it is.
                is_needed = wanted == "address" or addresses is not _WITH_PORTS
                return addresses if addresses.steps and is_needed else None
        votes = Counter(filter(None, (self._conversion_of(each, wanted) for each in self.values)))
        return votes.most_common(1)[0][0] if 2 * votes.total() > len(self.values) else None

    def _to_addresses(self, least_share: float, *, may_be_packed: bool) -> Conversion | None:
        """Returns how the values become IP addresses, if over this share of them can."""
        texts = [text for text in self._texts if text not in (b"", b"-")]
        if not texts:
            return None
        is_plain = ~networks_of(Column.of(texts), None, None).absent
        is_packed = may_be_packed and not self.column.is_text and not all(map(is_text, texts))
        firsts = [text.partition(b",")[0].decode(errors="replace") for text in texts]
        is_address = ~apply(Call("address"), Column.of(texts if is_packed else firsts)).absent
        if is_address.mean() <= least_share:
            return None
        converted = [texts[at] for at in np.flatnonzero(is_address & ~is_plain)]
        if not converted:
            return Conversion("addresses", ())
        if is_packed:
            return Conversion("addresses as raw bytes", (Call("address"),))
        if any(b"," in text for text in converted):
            return Conversion("lists of addresses", (Call("split", (",",)), 0, Call("address")))
        return _WITH_PORTS

    def _conversion_of(self, value: Any, wanted: Wanted) -> Conversion | None:
        """Returns the transforms that one value needs to be a usable key or number, if any."""
        if type(value) is dict:
            if value.keys() == {"scale", "value"}:
                return Conversion("decimals with a scale of their own", (Call("decimal"),))
            if len(value) == 1 and _WRAPPER.fullmatch(name := str(next(iter(value)))):
                return Conversion("objects around the value", (name,))
        if type(value) is list and wanted == "number":
            return Conversion("lists", (Each.ELEMENT,))
        if type(value) is bytes and not self.column.is_text and not is_text(value):
            is_number = len(value) in (1, 2, 4, 8)
            return Conversion("binary numbers", (Call("int"),)) if is_number else None
        if not isinstance(value, str | bytes):
            return None
        text = value if isinstance(value, bytes) else value.encode(errors="replace")
        if len(text) > 1 and text[:1] == text[-1:] == b'"':
            return Conversion("JSON strings, quotes and all", (Call("json"),))
        forms = _FROM_TEXT_TO_NUMBER.items() if wanted == "number" and len(text) < 100 else ()
        return next((each for form, each in forms if re.fullmatch(form, text)), None)

    def _is_time(self, value: Any) -> bool:
        """Tells whether a value is a date, or a large number in a field that is named as a time."""
        time = written_time(value)
        if isinstance(time, datetime):
            return True
        return time is not None and time >= 10**9 and self.is_named(_TIME)

    def _is_measurement(self) -> bool:
        """Tells measured numbers from ids and codes, by the field's name and by their variety."""
        numbers = self.column.numbers[np.isfinite(self.column.numbers)]
        blanks = self.counts[b"-"] + self.counts[b""]
        if len(numbers) < 0.95 * (self.counts.total() - blanks) or not len(numbers):
            return False
        if self.is_duration:
            return True
        if self.is_named(_ID, ENTITY) or next(paths_of(self.field)).root == "key":
            return False
        has_fractions = any(type(value) in (float, Decimal) for value in self.values)
        return self.is_named(DURATION, SIZE, AMOUNT) or has_fractions or self.distinct > FEW

    def _looks_private(self) -> bool:
        """Tells whether many values look like secrets, personal numbers or people's names."""
        kinds = [private_kinds(text[:1000]) for text in self._texts]
        names = [text.decode(errors="replace") for text in self._texts]
        return (
            _share(lambda found: found - {"card"}, kinds) > 0.1
            or _share(lambda found: "card" in found, kinds) > 0.5  # one in ten passes by chance
            or _share(_PERSONAL_NUMBER.fullmatch, self._texts) > 0.1
            or (self.name.endswith("name") and _share(_FULL_NAME.fullmatch, names) > 0.5)
        )


def _share(test: Callable[[Any], object], values: Sequence[Any]) -> float:
    return sum(bool(test(value)) for value in values) / max(len(values), 1)
