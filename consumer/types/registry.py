"""Every sketch type. A new one needs its module and an entry here, and nothing else."""

from consumer.types.base import AggregatorSpec
from consumer.types.cardinality import CardinalitySpec
from consumer.types.duplicates import DuplicatesSpec
from consumer.types.frequency import FrequencySpec
from consumer.types.membership import MembershipSpec
from consumer.types.quantile import QuantileSpec
from consumer.types.spread import SpreadSpec

SKETCH_TYPES: list[type[AggregatorSpec]] = [
    FrequencySpec,
    CardinalitySpec,
    MembershipSpec,
    SpreadSpec,
    DuplicatesSpec,
    QuantileSpec,
]
