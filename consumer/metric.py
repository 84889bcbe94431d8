"""This module declares Prometheus metrics, and the alert conditions that some of them report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from consumer.keys import Key

Sample = tuple[str, dict[str, str], float | None]
"""A sample is a metric's name, labels and value. With None as its value there is no series."""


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


class Alert(StrEnum):
    """The service finds these conditions, and Prometheus raises the alerts.

    Each value ends the name of a gauge that starts with `sketchwatch_alert_`.
    """

    HOT_KEY = "hot_key"
    PARTITION_SKEW = "partition_skew"
    KEY_SPIKE = "key_spike"
    OVER_LIMIT = "over_limit"
    SCANNER = "scanner"
    OVER_CAPACITY = "over_capacity"


@dataclass(frozen=True)
class Breach:
    """A breach is a value that is past its threshold now."""

    alert: Alert
    labels: Mapping[str, str]
    """These are the `by` labels of the group."""
    key: Key | None
    """The key is as it is shown, so perhaps masked. It is None if the whole sketch is meant."""
    value: float
    threshold: float
    about: Mapping[str, str] = field(default_factory=dict)
    """These further labels say what is meant, such as the topic."""
    leader: str | None = None
    """This names the heaviest key of a skewed partition."""
