"""What became of records and offsets."""

from collections import Counter
from dataclasses import dataclass, field, fields

from consumer.model.checkpoint import Partition
from consumer.model.skips import Skip


@dataclass
class Tally:
    records: Counter[str] = field(default_factory=Counter)
    skipped: Counter[tuple[str, str, Skip]] = field(default_factory=Counter)
    timestamps_replaced: Counter[str] = field(default_factory=Counter)
    offsets_lost: Counter[Partition] = field(default_factory=Counter)
    offsets_outdated: Counter[Partition] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        for counter in fields(self):
            getattr(self, counter.name).update(getattr(other, counter.name))
