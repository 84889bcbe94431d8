"""This module declares Prometheus metrics, and the alerts that some of them report."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class MetricSpec:
    """A metric spec gives one Prometheus metric's name, help text and labels."""

    name: str
    """The name lacks the prefix `sketchwatch_`."""
    meaning: str
    labels: tuple[str, ...] = ()
    """These come on top of the labels that its whole family has, such as `stream`."""

    @property
    def full_name(self) -> str:
        return f"sketchwatch_{self.name}"

    @property
    def kind(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"


class Measure(Enum):
    """A measure is the kind of value that an alert judges."""

    LEVEL = auto()
    """The sketch type itself measures this, such as a quantile or a key's distinct partners."""
    SHARE = auto()
    """A key's share of the volume of the records that have the same `by` labels."""
    SKEW = auto()
    """A partition's share of its topic's traffic, divided by an even share."""
    MISSING = auto()
    """The share of the records that lack the sketch's field."""
    GROWTH = auto()
    """A key's count in a window, compared with its `baseline`."""
    LIMIT = auto()
    """A window's value for a key or a set of `by` labels is compared with `alerts.limit`."""


@dataclass(frozen=True)
class Alert:
    """An alert says when a value is out of order. A sketch has copies with the file's settings."""

    name: str
    """The name in Prometheus, which puts `Sketchwatch` before it."""
    setting: str
    """The setting under `alerts` that changes it or turns it off."""
    wording: str
    """What a summary says of the key or sketch, with {} for the value."""
    unit: Literal["share", "number"] = "number"
    measure: Measure = Measure.LEVEL
    threshold: float = 0
    """The value must be above this, whatever is usual."""
    factor: float | None = None
    """The value, or a share's odds, must be this many times the usual. None ignores the usual."""
    gain: float = 0
    """How far above the usual the value must be."""
    falls: bool = False
    """If true, the alert is about a value that is smaller than usual by the factor."""
    is_sudden: bool = False
    """If true, only an abrupt change counts, as the value rises and falls with a day's traffic."""
    floor: float = 100
    """A minute with fewer records than this is not judged."""
    minutes: int = 5
    """The value must be out of order for this long before the alert fires."""
    severity: Literal["critical", "warning"] = "warning"
    yields_to: "Alert | None" = None
    """A graver alert that says the same, so that a key raises only that one."""
    is_set: bool = False
    """This is true if the configuration gives the alert's setting, which then holds as written."""

    @property
    def id(self) -> str:
        """Returns the name as the API and the gauge have it, such as `hot_key`."""
        return "".join(f"_{c.lower()}" if c.isupper() else c for c in self.name)[1:]


_share_rise = partial(Alert, unit="share", factor=4, gain=0.1)
HOT_KEY = _share_rise(
    "HotKey",
    "share",
    "holds at least {}",
    measure=Measure.SHARE,
    threshold=0.3,
    severity="critical",
)
KEY_SPIKE = _share_rise(
    "KeySpike", "spike", "holds at least {}", measure=Measure.SHARE, yields_to=HOT_KEY
)
FIELD_MISSING = _share_rise(
    "FieldMissing", "missing", "lacks its field in {} of records", measure=Measure.MISSING
)
DUPLICATE_RISE = _share_rise("DuplicateRise", "rise", "has {} duplicates", gain=0.05)
RATIO_RISE = _share_rise("RatioRise", "rise", "matches in at least {}", gain=0.05, floor=20)
PARTITION_SKEW = Alert(
    "PartitionSkew",
    "skew",
    "has {} times its fair share",
    measure=Measure.SKEW,
    threshold=4,
    floor=500,
)
SCANNER = Alert("Scanner", "spread", "has at least {} distinct partners", threshold=100, factor=4)
QUANTILE_RISE = Alert("QuantileRise", "rise", "has its highest quantile at {}", factor=4, floor=30)
DISTINCT_SURGE = Alert(
    "DistinctSurge", "surge", "has {} distinct keys a minute", factor=2.25, is_sudden=True
)
DISTINCT_COLLAPSE = replace(
    DISTINCT_SURGE, name="DistinctCollapse", setting="collapse", factor=3, falls=True
)
VOLUME_DROP = Alert(
    "VolumeDrop", "drop", "gets {} records a minute", factor=2.5, falls=True, is_sudden=True
)
OVER_LIMIT = Alert("OverLimit", "limit", "is at {}", measure=Measure.LIMIT, minutes=1)
OVER_CAPACITY = Alert("OverCapacity", "", "is too small for its traffic")

ALERTS = (
    *(HOT_KEY, KEY_SPIKE, OVER_LIMIT, SCANNER, PARTITION_SKEW, FIELD_MISSING, VOLUME_DROP),
    *(QUANTILE_RISE, DUPLICATE_RISE, RATIO_RISE, DISTINCT_SURGE, DISTINCT_COLLAPSE),
    OVER_CAPACITY,
)


class WindowId(NamedTuple):
    """A window id names one window of one sketch. For a stream's own records, both are None."""

    stream: str
    sketch: str | None
    window: str | None

    @property
    def labels(self) -> dict[str, str]:
        return {name: text for name, text in self._asdict().items() if text is not None}


@dataclass(frozen=True)
class Breach:
    """A breach is one case of an alert: a value that is unusual now, or past a threshold."""

    alert: Alert
    place: WindowId
    labels: Mapping[str, str]
    """These are the `by` labels of the records that the value is about."""
    key: bytes | None
    """This is the key as it is shown, perhaps masked. None means all records with these labels."""
    key_text: str
    """The key for people: `1, ann` where its label is `["1","ann"]`."""
    value: float
    times: range = range(0)
    """The records that show the breach lie in this time range, which is in milliseconds."""
    usual: float | None = None
    is_by_minute: bool = False
    """This is true if the breach was found minute by minute, and not in a window."""
    since: int = 0
    is_firing: bool = False
    """This is true once the breach has lasted long enough for its alert to fire."""
    incident: str = ""
    """Breaches that began together in one topic share this text, and so one notification."""
    about: Mapping[str, str] = field(default_factory=dict)
    """These further labels say what is meant, such as the topic."""
    note: str = ""
    """A sentence that ends the summary."""

    @property
    def identity(self) -> tuple[object, ...]:
        """Returns a value that identifies the same ongoing alert from one check to the next."""
        labels = (*self.labels.items(), *self.about.items())
        return self.alert.name, *self.place, labels, self.key
