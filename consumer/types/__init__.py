"""The sketch types. A new one needs a module here and an entry in this list, and nothing else."""

from typing import Any

from consumer.types.base import Aggregator
from consumer.types.cardinality import Cardinality
from consumer.types.duplicates import Duplicates
from consumer.types.frequency import Frequency
from consumer.types.membership import Membership
from consumer.types.quantile import Quantile
from consumer.types.ratio import Ratio
from consumer.types.spread import Spread

SKETCH_TYPES: list[type[Aggregator[Any]]] = [
    Frequency,
    Cardinality,
    Membership,
    Spread,
    Duplicates,
    Quantile,
    Ratio,
]
