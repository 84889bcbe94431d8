"""Declares the settings of the YAML file, each as a field of the frozen spec that holds its value.

A field that is made with `setting` gives the setting's default, its parser and its description for
editors. A sketch type declares its own settings in the same way. Durations are in milliseconds.
"""

import hashlib
import ipaddress
import re
import zoneinfo
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast, get_args

from consumer.config.kafka import REGISTRY, TOPIC_NAME, TOPICS
from consumer.fields import Field, FieldPath, paths_of, scope_of
from consumer.formats.catalog import FORMATS
from consumer.formats.decoder import LocalSchema, Side
from consumer.formats.framing import FRAMINGS, SPLITS
from consumer.metric import VOLUME_DROP, Alert
from consumer.runtime import DAY, MINUTE, SECOND
from consumer.settings.fields import BY, FIELD, SINGLE_FIELD, WHERE
from consumer.settings.fields import Condition as Condition
from consumer.settings.nodes import Node, SettingError, did_you_mean
from consumer.settings.parsers import (
    ANY_SCALAR,
    BOOLEAN,
    DURATION_SCHEMA,
    FILE,
    PATH,
    PATTERN,
    TEXT,
    Parser,
    Section,
    build,
    choice,
    declared_settings,
    duration,
    duration_remedy,
    either,
    integer,
    many,
    matching,
    parse_duration,
    setting,
)
from consumer.types.base import Aggregator

Period = Literal["day", "week", "month"]


@dataclass(frozen=True)
class SlidingWindow:
    """A sliding window covers the last `length` milliseconds. Its name is as written, as in 5m."""

    name: str
    length: int


@dataclass(frozen=True)
class CalendarWindow:
    """A calendar window covers the present day, week or month in a time zone."""

    name: Period
    timezone: str


WindowSpec = SlidingWindow | CalendarWindow
_PERIODS = get_args(Period)
_LONGEST_DAYS = 400


def _window(node: Node) -> WindowSpec:
    """Parses a window, such as 5m or day. A calendar window gets its stream's time zone later."""
    text = node.text().strip()
    if text in _PERIODS:
        return CalendarWindow(cast(Period, text), "UTC")
    length = parse_duration(text)
    if length is not None and SECOND <= length <= _LONGEST_DAYS * DAY:
        return SlidingWindow(text, length)
    if "," in text:
        remedy = "Write several as a list: [1m, 5m]."
    elif length is None:
        period = "" if text[:1].isdigit() else did_you_mean(text, _PERIODS, likeness=0.5)
        remedy = period or duration_remedy(text)
    else:
        remedy = ""
    raise SettingError(f"a duration from 1s to {_LONGEST_DAYS}d, day, week or month", remedy)


def _distinct_windows(written: list[tuple[Node, WindowSpec]]) -> tuple[WindowSpec, ...]:
    """Returns the windows in the order of the file, and reports two of the same length."""
    windows: dict[int | str, WindowSpec] = {}
    for item, window in written:
        extent = window.length if isinstance(window, SlidingWindow) else window.name
        first = windows.setdefault(extent, window)
        if first is not window:
            item.report("each window once", f"It is the same as {first.name}; remove one.")
    return tuple(windows.values())


def _timezone(node: Node) -> str:
    """Reads the name of a time zone, and suggests the right one for a city or a typo."""
    name = node.text().strip()
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        zones = sorted(zoneinfo.available_timezones())
        cities = [zone for zone in zones if zone.lower().endswith(f"/{name.lower()}")]
        remedy = did_you_mean(cities[0] if cities else name, zones, likeness=0.8)
        raise SettingError("an IANA time zone, such as Europe/Berlin or UTC", remedy) from None


_WINDOW = Parser(_window, {"anyOf": [{"enum": list(_PERIODS)}, DURATION_SCHEMA]})
WINDOWS = many(_WINDOW).then(_distinct_windows)
TIMEZONE = Parser(_timezone, {"type": "string"})
_REDACT = BOOLEAN.doc(
    "True stores and shows only a keyed digest of each key, and needs secret. False shows even "
    "credentials and e-mail addresses, which are masked by default."
)


def _conditions(description: str) -> tuple[Condition, ...]:
    """Declares a setting such as `where`, which holds tests on a record's fields."""
    return setting(
        (),
        WHERE.doc(description),
        convert=lambda tests: tuple(dict.fromkeys(condition for _, condition in tests)),
    )


@dataclass(frozen=True)
class Selection:
    """A selection says which records a sketch takes, and which of their fields it counts.

    Every `[*]` in `key`, `weight`, `partner` and `by` walks the same list, so they line up.
    """

    key: Field = setting(
        FieldPath("key"), FIELD.doc("What is counted. The record's key by default."), name="field"
    )
    weight: Field | None = setting(
        None, SINGLE_FIELD.doc("A number to add up, in place of 1 for each record.")
    )
    partner: Field | None = setting(
        None, FIELD.doc("The partner, whose distinct values are counted for each key."), name="of"
    )
    by: tuple[tuple[str, Field], ...] = setting(
        (),
        BY.doc("Split into groups: label names and their fields."),
        convert=lambda labels: tuple((name, field) for _, name, field in labels),
    )
    where: tuple[Condition, ...] = _conditions("Fields and the tests that a record must pass.")
    when: tuple[Condition, ...] = _conditions("Fields and the tests that make a record match.")
    count_missing: bool = setting(
        False,
        choice(("skip", "count")).doc("With count, an absent field is the key __none__."),
        name="missing",
        convert=lambda chosen: chosen == "count",
    )
    prefix: int | None = setting(
        None, integer(0, 32).doc("Count IPv4 addresses by networks of this length.")
    )
    prefix6: int | None = setting(
        None, integer(0, 128).doc("Count IPv6 addresses by networks of this length.")
    )
    redact: bool = setting(False, _REDACT)
    numeric: bool = False
    """Whether `key` is read as a number."""

    @cached_property
    def counts_offsets(self) -> bool:
        """Returns whether the sketch counts records only by topic and partition, as offsets can."""
        fields = [self.key, *dict(self.by).values(), *(each.field for each in self.where)]
        roots = {path.root for field in fields for path in paths_of(field)}
        return self.weight is None and not self.when and roots <= {"topic", "partition"}


@dataclass(frozen=True)
class Limits:
    """Limits hold the most that a key may count in a window: a default, and some by key."""

    default: float | None = None
    keys: tuple[tuple[str, float], ...] = field(default=(), repr=False)

    @property
    def least(self) -> float:
        """Returns the lowest `alerts.limit` of any key, up to which no key can raise the alert."""
        limits = [limit for _, limit in self.keys]
        return min(limits if self.default is None else [*limits, self.default])


@dataclass(frozen=True)
class AlertSpec:
    """An alert spec holds the alerts that a sketch can raise, as its `alerts` has set them."""

    window: str | None = None
    """The name of the window that thresholds hold in. None with `alerts: false`."""
    by_minute: tuple[Alert, ...] = ()
    """These are judged minute by minute, on small sketches that are kept of each minute."""
    by_window: tuple[Alert, ...] = ()
    """These compare the window's present values with a threshold that the file sets."""
    limit: Limits | None = None
    floor: float | None = None
    ignore: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class SketchSpec:
    """A sketch spec is one entry of a stream's `sketches`."""

    name: str
    aggregator: Aggregator[Any]
    selection: Selection = field(default=Selection())
    windows: tuple[WindowSpec, ...] = setting(
        (SlidingWindow("5m", 5 * MINUTE),), WINDOWS.doc("In place of the stream's windows.")
    )
    max_groups: int = setting(
        200, integer(1, 100_000).doc("Further groups are folded into __other__.")
    )
    keyed: bool = setting(
        False, BOOLEAN.doc("Hash with the secret, for keys that an outsider chooses.")
    )
    masks: bool = True
    """Whether credentials and e-mail addresses are hidden when keys and labels are shown."""
    alerts: AlertSpec = field(default=AlertSpec())

    @property
    def labels(self) -> tuple[str, ...]:
        """Returns the names of the sketch's `by` labels."""
        return tuple(name for name, _ in self.selection.by)


_CLOCKS = ("record", "arrival")
_SCHEMA_FILE = Section(
    {"path": FILE, "message": TEXT.doc("Protobuf: the full name. Needed if the file has several.")},
    required={"path": "order.avsc"},
)
_LOCAL_SCHEMA = either(FILE.then(LocalSchema), _SCHEMA_FILE.into(LocalSchema))


def _time(node: Node) -> str | Field:
    """Parses a stream's `time`: "record" (Kafka's timestamp), "arrival", or a record's field."""
    text = node.text().strip() if isinstance(node.content, str) else ""
    if text in _CLOCKS:
        return text
    try:
        field = SINGLE_FIELD.convert(node)
    except SettingError as error:
        remedy = did_you_mean(text, _CLOCKS) or error.remedy
        raise SettingError("record, arrival or one field, such as value.ts", remedy) from None
    if scope_of([field]):
        raise SettingError("one time for each record", "Write [0] in place of [*].")
    if any(path.root == "delay" for path in paths_of(field)):
        raise SettingError("a time, from which delay is then measured", "Name one, as in value.ts.")
    return field


def _delimiter(node: Node) -> str:
    """Parses a stream's `delimiter`, the one character that separates the cells of CSV."""
    text = node.text().replace(r"\t", "\t")
    if not re.fullmatch(r"[\x01-\x7f]", text) or text.isalnum() or text in '"\r\n':
        raise SettingError("one ASCII character between cells", r'Write ";", "|" or "\t".')
    return text


def _format_setting(side: Side, default: str) -> str:
    """Declares the setting that names the format of a record's key or value."""
    others = [name for name, format in FORMATS.items() if side in format.sides and name != default]
    description = f"How {side}s are encoded. Default: {default}."
    return setting(default, choice([default, *others]).doc(description))


def _topics_setting(description: str, *, may_be_empty: bool = False) -> tuple[str, ...]:
    """Declares a setting that holds topic names and patterns. They are sorted, and each once."""
    return setting(
        (),
        many(TOPICS, may_be_empty=may_be_empty).doc(description),
        convert=lambda items: tuple(sorted({topic for _, topics in items for topic in topics})),
    )


_TIME = Parser(_time, {"anyOf": [{"enum": list(_CLOCKS)}, SINGLE_FIELD.schema]})


@dataclass(frozen=True)
class StreamSpec:
    """A stream spec is one entry of `streams`: topics that are decoded alike, with sketches."""

    name: str
    sketches: tuple[SketchSpec, ...]
    topics: tuple[str, ...] = _topics_setting("Names, or patterns that start with ^.")
    """It is empty only for a scan of files."""
    exclude_topics: tuple[str, ...] = _topics_setting(
        "Names or patterns to leave out.", may_be_empty=True
    )
    format: str = _format_setting("value", "json")
    key_format: str = _format_setting("key", "text")
    schema: LocalSchema | None = setting(
        None, _LOCAL_SCHEMA.doc("A schema file, for values without a registry id.")
    )
    key_schema: LocalSchema | None = setting(
        None, _LOCAL_SCHEMA.doc("A schema file, for keys without a registry id.")
    )
    framing: str | None = setting(
        None, choice(list(FRAMINGS)).doc("What the serializer put around each value.")
    )
    split: str | None = setting(
        None, choice(list(SPLITS)).doc("With lines, each line of a value is a record.")
    )
    pattern: str | None = setting(
        None, PATTERN.doc("For text: an RE2 expression whose named groups are the fields.")
    )
    columns: tuple[str, ...] = setting(
        (),
        many(TEXT).doc("For csv: the names of the cells, in their order."),
        convert=lambda names: tuple(name for _, name in names),
    )
    delimiter: str | None = setting(
        None, Parser(_delimiter, ANY_SCALAR).doc("For csv: what separates cells. Default: a comma.")
    )
    time: Literal["record", "arrival"] | Field = setting(
        "record", _TIME.doc("Which time places a record in a window. Default: record.")
    )
    lateness: int = setting(
        0, duration("0s", "30d").doc("Holds the windows back for late producers.")
    )
    sample: int | None = setting(
        None, integer(1, 10**9).doc("The most records a second to read. Above that it samples.")
    )
    redact: bool = setting(False, _REDACT)
    """Each sketch has its own value. This one is for `explain`, which shows other fields too."""
    alerts: AlertSpec = field(default=AlertSpec(by_minute=(VOLUME_DROP,)))

    @property
    def named_topics(self) -> tuple[str, ...]:
        """Returns the topics that are given by name and not by a pattern."""
        return tuple(topic for topic in self.topics if not topic.startswith("^"))

    def reads(self, topic: str) -> bool:
        """Returns whether the stream reads a topic. No pattern matches Kafka's own topics."""
        if _matches(self.exclude_topics, topic):
            return False
        internal = topic.startswith("__")
        return topic in self.topics or (not internal and _matches(self.topics, topic))


def _matches(entries: tuple[str, ...], topic: str) -> bool:
    """Returns whether a topic is among these names, or starts with a match of these patterns."""
    return any(
        re.match(entry, topic) if entry.startswith("^") else entry == topic for entry in entries
    )


@dataclass(frozen=True)
class StateSpec:
    """The `state` section says where checkpoints are kept, and how often they are made."""

    path: Path = setting(
        Path("state"), PATH.doc("The folder of a single instance. Default: ./state.")
    )
    topic: str | None = setting(
        None, TOPIC_NAME.doc("The topic that replicas share, in place of path.")
    )
    interval: int = setting(
        5 * SECOND, duration("50ms", "1h").doc("Time between checkpoints. Default: 5s.")
    )
    transactional_id_prefix: str | None = setting(
        None, TEXT.doc("For replicas. Default: the group id.")
    )


_STATE = Section(declared_settings(StateSpec)).into(StateSpec)


@dataclass(frozen=True)
class TlsSpec:
    """The `http.tls` section names the files with which HTTPS is served."""

    certificate: Path
    key: Path


_TLS = Section(
    {"certificate": FILE.doc("PEM, with its chain."), "key": FILE.doc("PEM, not encrypted.")},
    required={"certificate": "server.crt", "key": "server.key"},
    elsewhere=dict.fromkeys(("cert", "cert_file"), 'Did you mean "certificate"?'),
)
_TOKEN = matching(
    "[!-~]+", "ASCII without spaces", "Give the token alone, without the word Bearer."
)


@dataclass(frozen=True)
class HttpSpec:
    """The `http` section says how metrics, the API and the page are served."""

    host: str = "127.0.0.1"
    port: int = 9797
    """The setting `listen` gives the host and the port together."""
    tls: TlsSpec | None = setting(None, _TLS.into(TlsSpec).doc("Serve HTTPS."))
    bearer_token: str | None = setting(
        None, _TOKEN.doc("The token that requests must carry."), secret=True
    )


_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^\]]+)\]|(?P<host>[\w.-]*)):)?(?P<port>[0-9]{1,5})")


def _listen(node: Node) -> dict[str, Any]:
    """Returns the host and port of an address such as 127.0.0.1:9797, :9797 or 9797."""
    text = node.text().strip()
    match = _ADDRESS.fullmatch(text)
    if not match or int(match["port"]) >= 2**16 or (match["v6"] and not _is_ipv6(match["v6"])):
        remedy = "Write 127.0.0.1:9797, [::1]:9797, or :9797 for every interface."
        raise SettingError("HOST:PORT, with a port up to 65535", remedy)
    default = "0.0.0.0" if text.startswith(":") else HttpSpec.host
    return {"host": match["v6"] or match["host"] or default, "port": int(match["port"])}


def _is_ipv6(text: str) -> bool:
    try:
        return bool(ipaddress.IPv6Address(text))
    except ValueError:
        return False


LISTEN = Parser(_listen, {"type": ["string", "integer"]}).doc("HOST:PORT. Default: 127.0.0.1:9797.")
_HTTP = Section(
    {"listen": LISTEN, **declared_settings(HttpSpec)},
    elsewhere=dict.fromkeys(("host", "port"), "Write `listen: HOST:PORT`."),
).then(lambda values: build(HttpSpec, values, **values.get("listen", {})))


def _derived_key(secret: str) -> bytes:
    """Derives the 32-byte key for keyed hashes from the text of the `secret` setting."""
    # Digests are public, so each guess at a weak secret is made costly. Stored state depends on
    # these parameters.
    text = secret.strip().encode()
    return hashlib.scrypt(text, salt=b"sketchwatch secret", n=2**13, r=8, p=1, dklen=32)


@dataclass(frozen=True)
class MskSpec:
    """The IAM login to Amazon MSK. Without a profile or a role, AWS's default identity logs in."""

    region: str
    profile: str | None = None
    role_arn: str | None = None
    role_session_name: str | None = None


@dataclass(frozen=True)
class Config:
    """A config is the whole file, validated and with every default filled in."""

    streams: tuple[StreamSpec, ...]
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)
    msk: MskSpec | None = None
    """The `aws.msk.iam.*` properties, which are taken out of `kafka` as librdkafka lacks them."""
    schema_registry: Mapping[str, str | int | float | bool] | None = setting(
        None, REGISTRY.doc("Properties of Confluent's registry client."), secret=True
    )
    state: StateSpec = setting(StateSpec(), _STATE.doc("Where checkpoints are kept."))
    http: HttpSpec = setting(HttpSpec(), _HTTP.doc("Metrics, API and page."))
    secret: bytes | None = setting(
        None, TEXT.then(_derived_key).doc("Long random text, for redact and keyed."), secret=True
    )

    def topics_of(self, stream: StreamSpec, existing: Collection[str]) -> list[str]:
        """Returns the topics that a stream reads, sorted: those it names, and those it matches.

        A named topic need not be among the `existing` ones. The state topic is never read.
        """
        candidates = {*stream.named_topics, *existing}
        return sorted(
            name for name in candidates if stream.reads(name) and name != self.state.topic
        )
