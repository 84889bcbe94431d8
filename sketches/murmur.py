"""The first word of MurmurHash3 x64-128 (Appleby, 2011), for a whole array of short keys.

Below 16 bytes a key fills no block, so the hash is a few steps that are the same for all keys.
NumPy does them in a fraction of the time that a call of mmh3 for each key takes.
"""

import numpy as np

from sketches.arrays import Array, Hashes

SHORT_KEY_BYTES = 15
_FIRST, _SECOND = 0x87C37B91114253D5, 0x4CF5AD432745937F
# The two halves of the state are the two rows of one array, and each row has its constants.
_BEFORE_TURN = np.array([[_FIRST], [_SECOND]], np.uint64)
_TURN = np.array([[31], [33]], np.uint64)
_FINAL_FACTORS = np.array([0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53], np.uint64)
_FINAL_SHIFT = np.uint64(33)


def murmur_of_short(keys: Array, lengths: Array, seed: int) -> Hashes:
    """`keys` is an array of NumPy's type `S`."""
    state = keys.astype("S16", copy=False).view("<u8").reshape(-1, 2).T.copy()
    state *= _BEFORE_TURN
    state = state << _TURN | state >> _TURN[::-1]
    state *= _BEFORE_TURN[::-1]
    state ^= (lengths ^ seed).view(np.uint64)
    first, second = state
    first += second
    second += first
    for factor in _FINAL_FACTORS:
        state ^= state >> _FINAL_SHIFT
        state *= factor
    state ^= state >> _FINAL_SHIFT
    hashes: Hashes = first + second
    return hashes
