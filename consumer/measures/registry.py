"""The measure for each sketch type."""

from collections.abc import Callable
from typing import Any

from consumer.config.specs import MeasureSpec
from consumer.measures.base import Measure, Setup
from consumer.measures.cardinality import Cardinality
from consumer.measures.duplicates import Duplicates
from consumer.measures.frequency import Frequency
from consumer.measures.membership import Membership
from consumer.measures.spread import Spread

_MEASURES: dict[str, Callable[[Any, Setup], Measure[Any]]] = {
    "frequency": Frequency,
    "cardinality": Cardinality,
    "membership": Membership,
    "spread": Spread,
    "duplicates": Duplicates,
}


def measure_for(spec: MeasureSpec, setup: Setup) -> Measure[Any]:
    return _MEASURES[spec.type](spec, setup)
