"""The declaration of one Prometheus metric."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from consumer.keys import Key

Sample = tuple[str, dict[str, str], float | None]
"""A declared name, labels and a value. Without a value there is no series."""


@dataclass(frozen=True)
class MetricSpec:
    name: str
    """Without the prefix."""
    meaning: str
    labels: tuple[str, ...] = ()
    """Those beyond the labels that its whole table has."""

    @property
    def full_name(self) -> str:
        return f"sketchwatch_{self.name}"

    @property
    def kind(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"


# The alerts that the service finds the grounds for. Prometheus raises them.


class Alert(StrEnum):
    """The value names the gauge, after `sketchwatch_alert_`."""

    HOT_KEY = "hot_key"
    PARTITION_SKEW = "partition_skew"
    KEY_SPIKE = "key_spike"
    OVER_LIMIT = "over_limit"
    SCANNER = "scanner"
    OVER_CAPACITY = "over_capacity"


@dataclass(frozen=True)
class Breach:
    """A figure that is past its threshold now."""

    alert: Alert
    labels: Mapping[str, str]
    """Its group's, as in `GroupResult`."""
    key: Key | None
    """As it is shown. None if the whole sketch is meant."""
    value: float
    threshold: float
    about: Mapping[str, str] = field(default_factory=dict)
    """Further labels that say what is meant, such as the topic."""
    leader: str | None = None
    """The label of a skewed partition's heaviest key."""
