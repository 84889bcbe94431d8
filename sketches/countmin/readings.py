"""What a key's counters say beyond their minimum."""

from typing import NamedTuple


class Reading(NamedTuple):
    least: float
    greatest: float
    least_row_total: float
    greatest_row_total: float

    @property
    def proportion(self) -> float:
        """The least counter over the least row total; 0 for an empty sketch."""
        return self.least / self.least_row_total if self.least_row_total else 0.0


class Update(NamedTuple):
    prior: Reading
    new: Reading
