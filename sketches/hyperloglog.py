"""HyperLogLog (Flajolet, Fusy, Gandouet and Meunier, 2007): how many distinct keys?

The relative standard error is 1.04 / sqrt(2^precision). The estimator is Ertl's improved one
(arXiv 1702.01284, algorithm 6), which needs no bias tables. Unlike the paper, a small set is kept
exactly, as hashes, until those would take more room than 6-bit registers.

Bytes: precision, hasher, a flag, then the registers or the hashes.
"""

import math

from sketches.codec import Kind
from sketches.register_counter import RegisterCounter
from sketches.registers import Registers


class HyperLogLog(RegisterCounter):
    _KIND = Kind.HyperLogLog
    _REGISTER_BITS = 6
    _ERROR_FACTOR = 1.04

    def _estimate(self, table: Registers) -> float:
        histogram, size = table.histogram(), len(table.values)
        weighted = size * _tau(1 - histogram[-1] / size)
        for count in reversed(histogram[1:-1]):
            weighted = (weighted + count) / 2
        weighted += size * _sigma(histogram[0] / size)
        # With every register at its maximum, every hash there is may have been seen.
        return size * size / (2 * math.log(2) * weighted) if weighted else 2.0**64


def _sigma(empty_share: float) -> float:
    """Corrects for the registers that no key has reached."""
    if empty_share == 1:
        return math.inf
    return empty_share + sum(empty_share ** (2.0**k) * 2.0 ** (k - 1) for k in range(1, 32))


def _tau(unsaturated_share: float) -> float:
    """Corrects for the registers that can rise no further."""
    if unsaturated_share in (0, 1):
        return 0.0
    series = sum((1 - unsaturated_share ** (2.0**-k)) ** 2 * 2.0**-k for k in range(1, 32))
    return float(1 - unsaturated_share - series) / 3
