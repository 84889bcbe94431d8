"""LogLog (Durand and Flajolet, 2003): how many distinct keys, in 5 bits a bucket?

The estimate is 0.397 * m * 2^(mean rank) and its relative standard error 1.30 / sqrt(m). That
formula reads 0.397 * m for an empty sketch. So, unlike the paper, small sets are exact, linear
counting of the empty buckets follows, and it hands over gradually to the count at which the
observed mean rank is the expected one. From about six keys a bucket, that is the paper's formula.

Bytes: precision, hasher, a flag, then the registers or the hashes.
"""

import math

import numpy as np

from sketches.codec import Kind
from sketches.register_counter import RegisterCounter
from sketches.registers import Registers

_ALPHA = 0.39701
# From this mean rank on, the paper's formula and the exact expectation agree to 0.001%.
_ASYMPTOTIC_RANK = 4
# Keys a bucket between which linear counting hands over. A sudden switch would add a bias.
_HANDOVER = 1.0, 2.5


class LogLog(RegisterCounter):
    _KIND = Kind.LogLog
    _REGISTER_BITS = 5
    _ERROR_FACTOR = 1.30

    def _estimate(self, table: Registers) -> float:
        histogram, size = table.histogram(), len(table.values)
        mean_rank = sum(rank * count for rank, count in enumerate(histogram)) / size
        load = _ALPHA * 2**mean_rank if mean_rank >= _ASYMPTOTIC_RANK else _load_for(mean_rank)
        # Noise in an exponent inflates the mean by half its variance.
        load *= math.exp(-(self._ERROR_FACTOR**2) / (2 * size))
        if histogram[0]:
            linear = math.log(size / histogram[0])
            load = linear + float(np.interp(linear, _HANDOVER, (0, 1))) * (load - linear)
        return size * load


def _load_for(mean_rank: float) -> float:
    """The keys for each bucket that give this expected rank, by Newton's method from below."""
    load = 0.0
    for _ in range(10):
        expected = sum(-math.expm1(-load / 2**rank) for rank in range(32))
        slope = sum(math.exp(-load / 2**rank) / 2**rank for rank in range(32))
        load += (mean_rank - expected) / slope
    return load
