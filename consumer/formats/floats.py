"""Single-precision numbers."""

import numpy as np


def as_written(single: float) -> float:
    """0.1, where widening the 32 bits would give 0.10000000149011612."""
    return float(str(np.float32(single)))
