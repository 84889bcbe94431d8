"""The configuration, validated and with every default filled in. Durations are milliseconds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from consumer.fields import Field, FieldPath
from consumer.formats.decoder import LocalSchema
from consumer.runtime import MINUTE, SECOND
from consumer.types.base import Aggregator

Period = Literal["day", "week", "month"]
Operator = Literal["in", "not_in", "gt", "gte", "lt", "lte", "matches", "exists"]


@dataclass(frozen=True)
class SlidingWindow:
    name: str
    length: int


@dataclass(frozen=True)
class CalendarWindow:
    name: Period
    timezone: str


WindowSpec = SlidingWindow | CalendarWindow


@dataclass(frozen=True)
class Condition:
    """One test of `where`. A record must pass them all."""

    field: Field
    operator: Operator
    operand: tuple[str, ...] | float | str | bool
    """Texts for `in` and `not_in`, an RE2 pattern for `matches`, a boolean for `exists`."""
    numbers: tuple[str, ...] = ()
    """Those texts that were written as numbers, and so also match other spellings."""


@dataclass(frozen=True)
class Selection:
    """Which rows a sketch takes from a record.

    Every `[*]` in `key`, `weight`, `partner` and `by` walks the same list, so they line up.
    """

    key: Field = field(default=FieldPath("key"))
    weight: Field | None = None
    partner: Field | None = None
    """The `of` of a spread sketch."""
    by: tuple[tuple[str, Field], ...] = ()
    """Label names and their fields."""
    where: tuple[Condition, ...] = ()
    count_missing: bool = False
    prefix: int | None = None
    prefix6: int | None = None
    redact: bool = False
    numeric: bool = False
    """Whether `key` is read as a number."""


@dataclass(frozen=True)
class Limits:
    default: float | None = None
    keys: tuple[tuple[str, float], ...] = field(default=(), repr=False)

    @property
    def least(self) -> float:
        limits = [limit for _, limit in self.keys]
        return min(limits if self.default is None else [*limits, self.default])


@dataclass(frozen=True)
class AlertSpec:
    """A threshold that is None raises no alert."""

    window: str | None = None
    """The name of the window that is judged. None with `alerts: false`."""
    share: float | None = None
    skew: float | None = None
    spike: float | None = None
    spread: float | None = None
    surge: float | None = None
    collapse: float | None = None
    limit: Limits | None = None
    floor: float | None = None
    ignore: tuple[str, ...] = field(default=(), repr=False)
    chosen: frozenset[str] = frozenset()
    """The settings that the file gives. The others are defaults."""

    @property
    def thresholds(self) -> dict[str, float]:
        """Those that are on and are one number."""
        names = ("share", "skew", "spike", "spread", "surge", "collapse")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def floor_of(self, threshold: str) -> float:
        """The least traffic that is judged. Whoever sets a threshold means it for less."""
        if self.floor is not None:
            return self.floor
        return 100 if threshold in self.chosen else 1000


@dataclass(frozen=True)
class SketchSpec:
    name: str
    aggregator: Aggregator[Any]
    selection: Selection = field(default=Selection())
    windows: tuple[WindowSpec, ...] = (SlidingWindow("5m", 5 * MINUTE),)
    max_groups: int = 200
    keyed: bool = False
    masks: bool = True
    """Whether credentials and e-mail addresses are hidden when keys and labels are shown."""
    alerts: AlertSpec = field(default=AlertSpec())

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.selection.by)


@dataclass(frozen=True)
class StreamSpec:
    name: str
    sketches: tuple[SketchSpec, ...]
    topics: tuple[str, ...] = ()
    """Names, or patterns that start with ^. Empty only for a scan of files."""
    exclude_topics: tuple[str, ...] = ()
    format: str = "json"
    key_format: str = "text"
    schema: LocalSchema | None = None
    key_schema: LocalSchema | None = None
    framing: str | None = None
    split: str | None = None
    pattern: str | None = None
    time: Literal["record", "arrival"] | Field = "record"
    lateness: int = 0
    redact: bool = False
    """Its sketches have taken this over. It is kept for what shows their records' other fields."""

    @property
    def named_topics(self) -> tuple[str, ...]:
        return tuple(topic for topic in self.topics if not topic.startswith("^"))

    def reads(self, topic: str) -> bool:
        """Patterns match from the start of the name, and never Kafka's own topics."""
        if _matches(self.exclude_topics, topic):
            return False
        internal = topic.startswith("__")
        return topic in self.topics or (not internal and _matches(self.topics, topic))


def _matches(entries: tuple[str, ...], topic: str) -> bool:
    return any(
        re.match(entry, topic) if entry.startswith("^") else entry == topic for entry in entries
    )


@dataclass(frozen=True)
class StateSpec:
    path: Path = Path("state")
    topic: str | None = None
    """When set, replicas keep their state here and `path` is unused."""
    interval: int = 5 * SECOND
    transactional_id_prefix: str | None = None
    """The group id by default."""


@dataclass(frozen=True)
class TlsSpec:
    certificate: Path
    key: Path


@dataclass(frozen=True)
class HttpSpec:
    host: str = "127.0.0.1"
    port: int = 9797
    tls: TlsSpec | None = None
    bearer_token: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class MskSpec:
    """The IAM login to Amazon MSK. Without a profile or a role, AWS's default identity logs in."""

    region: str
    profile: str | None = None
    role_arn: str | None = None
    role_session_name: str | None = None


@dataclass(frozen=True)
class Config:
    streams: tuple[StreamSpec, ...]
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)
    """librdkafka properties, as the user gave them."""
    msk: MskSpec | None = None
    schema_registry: Mapping[str, str | int | float | bool] | None = field(default=None, repr=False)
    state: StateSpec = field(default=StateSpec())
    http: HttpSpec = field(default=HttpSpec())
    secret: bytes | None = field(default=None, repr=False)
    """32 bytes, derived from the user's text."""
